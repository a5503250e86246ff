// The map, on a canvas: rows, edges, tangents, names, and the reasons for the row that is open.
"use strict";

const MOST_CLASS_NAMES = 300;
const MOST_NAMED = 120; // With no more rows in view, each shows its name.
const MOST_ROUND = 20_000; // More rows in view are drawn as squares, which is faster.
const MOST_LINES = 20_000;
const MOST_TANGENTS = 400;
const TANGENTS_ACROSS = 12; // About so many tangents fit side by side in the view.
const LAYERS = 16; // Rows are drawn in layers: far ones first, or on a flat map in turns.
const LINE_HEIGHT = 15;

function polygon(spots) {
  const path = new Path2D();
  for (const spot of spots) path.lineTo(...spot);
  path.closePath();
  return path;
}

function star([x, y], radius) {
  const corners = [];
  for (let corner = 0; corner < 10; corner++) {
    const length = (corner % 2 ? 0.9 : 2.1) * radius;
    const angle = (corner * Math.PI) / 5;
    corners.push([x + length * Math.sin(angle), y - length * Math.cos(angle)]);
  }
  return polygon(corners);
}

function shortened(text) {
  const letters = [...text];
  if (letters.length <= 34) return text;
  return `${letters.slice(0, 20).join("")}…${letters.slice(-12).join("")}`;
}

function addToGroup(groups, key, item) {
  if (!groups.has(key)) groups.set(key, []);
  groups.get(key).push(item);
}

// `onDraw` is called after each drawing, with the count of edges if some were asked for.
class RowMap {
  constructor(canvas, onDraw) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.onDraw = onDraw;
    this.view = new View(canvas, () => this.refresh());
    this.lasso = null;
    this.frame = null;
  }

  // Colour some rows, and grey the rest. A focus is marked with its neighbours and sources.
  show({ rows, coloring, focus, edges, edgeColoring, hasTangents, filters }) {
    Object.assign(this, { rows, coloring, focus, edges, edgeColoring, hasTangents });
    this.pickedClass = filters.get(BY_CLASS.name)?.value ?? null;
    this.marked = [];
    if (focus !== null) {
      const related = [DATA.neighbors, DATA.sources, DATA.directions].flatMap((lists) => lists?.[focus] ?? []);
      this.marked = [...new Set([focus, ...related])].filter((row) => row !== null);
    }
    this.refresh();
  }

  refresh() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { pen, view, focus } = this;
    this.clear();
    const inView = ALL.filter((row) => view.shows(row));
    const rows = this.rows.filter((row) => view.shows(row));
    const radius = this.radiusFor(Math.sqrt(ALL.length * this.rows.length));

    pen.globalAlpha = focus === null ? 1 : 0.3;
    if (this.rows.length < ALL.length) this.dots(inView, this.radiusFor(ALL.length), () => this.theme.faint);
    const edgeCount = this.edges === "none" ? null : this.drawEdges(rows);
    this.dots(rows, radius, this.coloring.colorOf);
    if (this.hasTangents) this.drawTangents(rows);
    // Where most rows have a label, rings would say nothing.
    if (2 * GIVEN.size < ALL.length) {
      const labeled = rows.filter((row) => GIVEN.has(row));
      const ringRadius = Math.max(this.radiusFor(3 * GIVEN.size), radius);
      this.dots(labeled, ringRadius, this.coloring.colorOf, this.theme.ink);
    }

    pen.globalAlpha = 1;
    if (focus !== null) this.drawReasons(Math.max(radius, 5.5));
    if (inView.length <= MOST_NAMED) {
      const named = focus === null ? rows : this.marked;
      for (const row of named) this.write(DATA.names[row], view.spotOf(row), "12px", radius + 8);
    } else if (groupingOf(this.coloring) === BY_CLASS) {
      this.drawClassNames();
    }
    if (view.isSolid) this.drawAxes();
    if (this.lasso) this.stroke(polygon(this.lasso), this.theme.accent, 1.5, [4, 3]);
    this.onDraw(edgeCount);
  }

  clear() {
    this.canvas.width = Math.round(this.view.size[0] * devicePixelRatio);
    this.canvas.height = Math.round(this.view.size[1] * devicePixelRatio);
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.written = [];
    this.theme = {};
    const style = getComputedStyle(this.canvas);
    for (const name of ["ink", "paper", "soft", "faint", "alarm", "accent"]) {
      this.theme[name] = style.getPropertyValue(`--${name}`);
    }
  }

  // A dot shrinks with the count of its kind, and grows as the view comes closer.
  radiusFor(count) {
    const room = Math.sqrt(Math.min(...this.view.size) * this.view.place.zoom);
    const largest = ALL.length > MOST_NAMED ? 5.5 : 8;
    return Math.min(Math.max(0.58 * room * count ** -0.25, 0.75), largest);
  }

  // From 0 for the farthest that a row can lie to 1 for the nearest.
  nearness(row) {
    const { depth, extent, place } = this.view;
    const span = extent.width / Math.max(place.zoom, 1) || 1;
    return Math.min(Math.max(0.5 + depth[row] / span, 0), 1);
  }

  // In layers, no class covers the others on a flat map, and in space near rows cover far ones.
  dots(rows, radius, colorOf, ringColor) {
    const { pen, view } = this;
    const layers = Array.from({ length: LAYERS }, () => new Map());
    for (const row of rows) {
      const layer = view.isSolid ? Math.round(this.nearness(row) * (LAYERS - 1)) : row % LAYERS;
      addToGroup(layers[layer], colorOf(row), row);
    }
    pen.strokeStyle = ringColor;
    pen.lineWidth = Math.min(radius / 3.5, 2);
    layers.forEach((byColor, layer) => {
      const size = view.isSolid ? radius * (0.55 + (0.7 * layer) / LAYERS) : radius;
      for (const [color, members] of byColor) {
        pen.fillStyle = color;
        for (const row of members) {
          if (rows.length > MOST_ROUND) pen.fillRect(view.x[row] - size, view.y[row] - size, 1.8 * size, 1.8 * size);
          else this.disc(row, size, ringColor);
          // Black has the ring's own colour in either theme, so a gap sets the two apart.
          if (ringColor && color === themed("#000000")) this.gapInRing(row, size);
        }
      }
    });
  }

  disc(row, radius, ringColor) {
    const { pen, view } = this;
    pen.beginPath();
    pen.arc(view.x[row], view.y[row], radius, 0, 2 * Math.PI);
    pen.fill();
    if (ringColor) pen.stroke();
  }

  gapInRing(row, radius) {
    const { pen, view } = this;
    pen.save();
    pen.strokeStyle = this.theme.paper;
    pen.beginPath();
    pen.arc(view.x[row], view.y[row], Math.max(radius - pen.lineWidth, 0), 0, 2 * Math.PI);
    pen.stroke();
    pen.restore();
  }

  stroke(path, color, width, dashes = []) {
    const { pen } = this;
    pen.strokeStyle = color;
    pen.lineWidth = width;
    pen.setLineDash(dashes);
    pen.stroke(path);
    pen.setLineDash([]);
  }

  // Each line is stroked alone, since one path of very many is far slower to draw.
  line(row, end, color, width) {
    const { pen, view } = this;
    pen.strokeStyle = color;
    pen.lineWidth = width;
    pen.beginPath();
    pen.moveTo(view.x[row], view.y[row]);
    pen.lineTo(view.x[end], view.y[end]);
    pen.stroke();
  }

  // Draw the edges of some rows, or an even share of them. Returns how many were found and drawn.
  drawEdges(rows) {
    const { codes } = groupingOf(this.coloring).categories;
    const isListed = new Set(rows);
    const found = [];
    for (const row of rows) {
      DATA.neighbors[row].forEach((end, place) => {
        const isAcross = codes[row] !== codes[end] && codes[row] >= 0 && codes[end] >= 0;
        if (this.edges === "across" && !isAcross) return;
        const isFoundFromEnd = end < row && isListed.has(end) && DATA.neighbors[end].includes(row);
        if (!isFoundFromEnd) found.push({ row, end, place, isAcross });
      });
    }
    const stride = Math.ceil(found.length / MOST_LINES);
    const drawn = found.filter((_, index) => index % stride === 0);
    drawn.sort((a, b) => a.isAcross - b.isAcross);

    // The more edges there are, the fainter each is. Colours that must be read stay stronger.
    const opacity = this.pen.globalAlpha;
    const faintest = this.edgeColoring ? 0.6 : 0.18;
    this.pen.globalAlpha *= Math.min(Math.max(12 / Math.sqrt(drawn.length), faintest), faintest + 0.5, 1);
    for (const { row, end, place, isAcross } of drawn) {
      const color = this.linkColor(row, place) ?? (isAcross ? this.theme.alarm : this.theme.soft);
      this.line(row, end, color, this.edgeColoring ? 1.5 : 1);
    }
    this.pen.globalAlpha = opacity;
    return { found: found.length, drawn: drawn.length };
  }

  linkColor(row, place) {
    return this.edgeColoring?.colorOf(firstEdge(FIRST_LINK[row] + place));
  }

  // The outline around a row of the ellipsoid that a symmetric matrix describes, with `scale` pixels
  // to its unit. The matrix is given by its upper triangle.
  ellipse(row, [xx, xy, xz, yy, yz, zz], scale) {
    const { right, up } = this.view;
    const matrix = [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]];
    const form = (a, b) => inner(a, matrix.map((line) => inner(line, b)));
    const wide = form(right, right);
    const tall = form(up, up);
    const slant = form(right, up);
    // The eigenvalues of that 2 by 2 matrix are the squares of the radii.
    const mean = (wide + tall) / 2;
    const halfGap = Math.hypot((wide - tall) / 2, slant);
    const squares = [mean + halfGap, mean - halfGap];
    // An ellipse with no width is drawn as a thick line, which shows among the dots.
    const radii = squares.map((square) => Math.max(scale * Math.sqrt(Math.max(square, 0)), 0.6));
    const angle = -Math.atan2(2 * slant, wide - tall) / 2;
    const path = new Path2D();
    path.ellipse(...this.view.spotOf(row), ...radii, angle, 0, 2 * Math.PI);
    return path;
  }

  // The pixels between two tangents.
  get tangentGap() {
    return Math.min(...this.view.size) / TANGENTS_ACROSS;
  }

  // One row with a tangent from each cell of a grid. The grid is fixed to the data, so the same
  // rows are chosen while the map turns. Each category in a cell gets its own, to show a crossing.
  spacedOut(rows) {
    const { layout, unit } = this.view;
    const { codes } = groupingOf(this.coloring).categories;
    const cellSide = Math.SQRT2 ** Math.round(2 * Math.log2(this.tangentGap * unit));
    const chosen = new Map();
    for (const row of rows) {
      if (!layout.tangents[row]) continue;
      const cell = this.view.pointOf(row).map((at) => Math.floor(at / cellSide));
      const key = `${cell} ${codes[row]}`;
      if (!chosen.has(key)) chosen.set(key, row);
    }
    const stride = Math.ceil(chosen.size / MOST_TANGENTS);
    return [...chosen.values()].filter((_, index) => index % stride === 0);
  }

  drawTangents(rows) {
    if (!this.view.layout.tangents) return;
    const opacity = this.pen.globalAlpha;
    const farthestFirst = this.spacedOut(rows).sort((a, b) => this.view.depth[a] - this.view.depth[b]);
    for (const row of farthestFirst) {
      this.pen.globalAlpha = opacity * (0.4 + 0.6 * this.nearness(row));
      this.drawTangent(row, 0.3 * this.tangentGap, 1);
    }
    this.pen.globalAlpha = opacity;
  }

  // A curve's tangent is a line, and a surface's is a disc. The matrix is in hundredths.
  drawTangent(row, radius, lineWidth) {
    const { pen } = this;
    const outline = this.ellipse(row, this.view.layout.tangents[row], radius / 10);
    const opacity = pen.globalAlpha;
    pen.globalAlpha = 0.45 * opacity;
    pen.fillStyle = this.coloring.colorOf(row);
    pen.fill(outline);
    pen.globalAlpha = opacity;
    this.stroke(outline, this.theme.ink, lineWidth);
  }

  drawReasons(radius) {
    const { pen, view, focus, theme } = this;
    const { colorOf } = this.coloring;
    const sources = DATA.sources?.[focus] ?? [];
    const chosen = DATA.directions?.[focus] ?? [];

    if (this.hasTangents && view.layout.tangents?.[focus]) this.drawTangent(focus, this.tangentGap, 1.5);
    const spread = view.layout.spreads?.[DATA.covarianceOf[focus]];
    if (spread) this.stroke(this.ellipse(focus, spread, 2 / view.unit), theme.accent, 2);
    DATA.neighbors[focus].forEach((end, place) => {
      this.line(focus, end, this.linkColor(focus, place) ?? theme.soft, this.edgeColoring ? 2 : 1);
    });
    pen.setLineDash([5, 4]);
    for (const source of sources) this.line(focus, source, theme.ink, 1.5);
    pen.setLineDash([]);
    for (const end of chosen) {
      if (end !== null) this.line(focus, end, theme.accent, 2.5);
    }

    this.dots(this.marked, radius, colorOf, theme.paper);
    this.dots(sources, radius + 1.5, colorOf, theme.ink);
    const mark = star(view.spotOf(focus), radius);
    pen.fillStyle = colorOf(focus);
    pen.fill(mark);
    this.stroke(mark, theme.ink, 1.5);
    chosen.forEach((end, place) => {
      if (end === null) return;
      this.write(coefficient(DATA.hundredths[focus][place]), view.spotOf(end), "600 12px", radius + 9);
    });
  }

  drawClassNames() {
    let { anchors } = this.view.layout;
    if (this.pickedClass !== null) anchors = anchors.filter((row) => DATA.codes[row] === this.pickedClass);
    const areMostRowsGrey = this.pickedClass === null && 2 * this.rows.length < ALL.length;
    if (this.focus !== null || areMostRowsGrey) this.pen.globalAlpha = 0.45;
    const font = anchors.length <= 12 ? "600 14px" : "11px";
    for (const row of anchors.slice(0, MOST_CLASS_NAMES)) this.write(classOf(row), this.view.spotOf(row), font, 0);
    this.pen.globalAlpha = 1;
  }

  // The three axes in a corner, which show how the map is turned.
  drawAxes() {
    const { right, up, size, layout } = this.view;
    const origin = [size[0] - 52, 46];
    layout.axisNames.forEach((name, axis) => {
      const along = (pixels) => [origin[0] + pixels * right[axis], origin[1] - pixels * up[axis]];
      this.stroke(polygon([origin, along(24)]), this.theme.soft, 1.5);
      this.write(name, along(36), "11px", 0);
    });
  }

  // Write on a spot, or some pixels `away` from it. Where texts would overlap, the earlier one shows.
  write(wholeText, spot, font, away) {
    const { pen } = this;
    const text = shortened(wholeText);
    pen.font = `${font} system-ui, sans-serif`;
    const { width } = pen.measureText(text);
    const canvasWidth = this.view.size[0];
    let x = spot[0];
    if (x > 0 && x < canvasWidth) x = Math.min(Math.max(x, width / 2), canvasWidth - width / 2);

    const beside = this.written.filter((box) => Math.abs(box.x - x) < (box.width + width) / 2 + 3);
    const shifts = away ? [-away, away] : [0, LINE_HEIGHT, -LINE_HEIGHT];
    const heights = shifts.map((shift) => spot[1] + shift);
    const y = heights.find((height) => beside.every((box) => Math.abs(box.y - height) >= LINE_HEIGHT));
    if (y === undefined) return;

    this.written.push({ x, y, width, text });
    pen.textAlign = "center";
    pen.textBaseline = "middle";
    pen.lineJoin = "round";
    pen.lineWidth = 4;
    pen.strokeStyle = this.theme.paper;
    pen.fillStyle = this.theme.ink;
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }

  // The row at a spot, or null. Marked rows go before the coloured, and those before the grey.
  nearest(spot, reach) {
    return (
      this.nearestAmong(this.marked, spot, reach / 2) ??
      this.nearestAmong(this.rows, spot, reach) ??
      this.nearestAmong(ALL, spot, reach)
    );
  }

  nearestAmong(rows, [x, y], reach) {
    let nearest = null;
    let least = reach ** 2;
    for (const row of rows) {
      const square = (this.view.x[row] - x) ** 2 + (this.view.y[row] - y) ** 2;
      if (square < least) {
        nearest = row;
        least = square;
      }
    }
    return nearest;
  }

  within(spots) {
    const path = polygon(spots);
    const { x, y } = this.view;
    // The test takes the canvas's own pixels.
    return ALL.filter((row) => this.pen.isPointInPath(path, devicePixelRatio * x[row], devicePixelRatio * y[row]));
  }
}
