// The map, on a canvas: rows, edges, names, and the reasons for the row that is open.
"use strict";

const REACH = 10; // How near the pointer must come to a row, in pixels. A finger gets twice that.
const MOST_CLASS_NAMES = 300;
const MOST_NAMED = 120; // With no more rows in view, each shows its name.
const MOST_ROUND = 20_000; // More rows in view are drawn as squares, which is faster.
const MOST_LINES = 20_000;
const PILES = 7; // Rows are drawn in turns, so that no class covers the others.

class RowMap extends View {
  constructor(canvas, { onHover, onClick, onLasso, onDraw }) {
    super(canvas);
    Object.assign(this, { onDraw, pen: canvas.getContext("2d"), marked: [] });
    this.listen({
      onHover: (spot) => onHover(spot && this.nearest(spot, REACH)),
      onClick: (spot, isFinger) => onClick(this.nearest(spot, isFinger ? 2 * REACH : REACH)),
      onLasso: (spots) => onLasso(this.within(spots)),
    });
  }

  // Colour some rows, and grey the rest. A focus is shown with its neighbours and sources.
  show({ rows, coloring, focus, edges, code }) {
    Object.assign(this, { rows, paint: coloring.paint, focus, edges, code });
    const lists = [DATA.neighbors, DATA.sources, DATA.directions].map((list) => list?.[focus] ?? []);
    this.marked = [...new Set([focus, ...lists.flat()])].filter((row) => row !== null);
    this.refresh();
  }

  refresh() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { element, pen, size, focus } = this;
    [element.width, element.height] = size.map((side) => Math.round(side * devicePixelRatio));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(element);
    for (const name of ["ink", "paper", "soft", "faint", "alarm", "accent"]) this[name] = style.getPropertyValue(`--${name}`);
    const isInView = (row) => Math.abs(this.screenX(row) / size[0] - 0.5) < 0.51 && Math.abs(this.screenY(row) / size[1] - 0.5) < 0.51;
    const [all, rows] = [ALL.filter(isInView), this.rows.filter(isInView)];
    const room = Math.sqrt((Math.min(...size) * this.whole.unit) / this.unit);
    const radius = (count) => Math.min(Math.max(0.58 * room * count ** -0.25, 0.75), ALL.length > MOST_NAMED ? 5.5 : 8);
    const usual = radius(Math.sqrt(ALL.length * this.rows.length));

    pen.globalAlpha = focus === null ? 1 : 0.3;
    if (this.rows.length < ALL.length) this.dots(all, radius(ALL.length), () => this.faint);
    this.onDraw(this.drawEdges(rows));
    this.dots(rows, usual, this.paint);
    // Where most rows have a label, rings would say nothing.
    const labeled = 2 * GIVEN.size < ALL.length ? rows.filter((row) => GIVEN.has(row)) : [];
    this.dots(labeled, Math.max(radius(3 * GIVEN.size), usual), this.paint, this.ink);
    pen.globalAlpha = 1;
    this.written = [];
    if (focus !== null) this.drawReasons(Math.max(usual, 5.5));
    if (all.length <= MOST_NAMED) {
      for (const row of focus === null ? rows : this.marked) this.write(DATA.names[row], this.toScreen(row), "12px", usual + 8);
    }
    pen.globalAlpha = focus !== null || (this.code === null && 2 * this.rows.length < ALL.length) ? 0.45 : 1;
    const anchors = DATA.anchors.filter((row) => this.code === null || this.code === DATA.codes[row]);
    for (const row of all.length > MOST_NAMED ? anchors.slice(0, MOST_CLASS_NAMES) : []) {
      this.write(classOf(row), this.toScreen(row), anchors.length <= 12 ? "600 14px" : "11px", 0);
    }
    pen.globalAlpha = 1;
    if (this.lasso) this.stroke(outline(this.lasso), this.accent, 1.5, [4, 3]);
  }

  dots(rows, radius, paint, ring) {
    const { pen } = this;
    const piles = Array.from({ length: PILES }, () => new Map());
    rows.forEach((row, at) => {
      const [pile, color] = [piles[at % PILES], paint(row)];
      (pile.get(color) ?? pile.set(color, []).get(color)).push(row);
    });
    Object.assign(pen, { strokeStyle: ring, lineWidth: Math.min(radius / 3.5, 2) });
    for (const [color, some] of piles.flatMap((pile) => [...pile])) {
      pen.fillStyle = color;
      for (const row of some) {
        const [x, y] = [this.screenX(row), this.screenY(row)];
        if (rows.length > MOST_ROUND) {
          pen.fillRect(x - radius, y - radius, 1.8 * radius, 1.8 * radius);
          continue;
        }
        pen.beginPath();
        pen.arc(x, y, radius, 0, 2 * Math.PI);
        pen.fill();
        if (ring) pen.stroke();
      }
    }
  }

  stroke(path, color, width, dashes = []) {
    Object.assign(this.pen, { strokeStyle: color, lineWidth: width }).setLineDash(dashes);
    this.pen.stroke(path);
    this.pen.setLineDash([]);
  }

  lines(pairs, color, width, dashes = []) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: color, lineWidth: width }).setLineDash(dashes);
    for (const [row, end] of pairs) {
      pen.beginPath();
      pen.moveTo(this.screenX(row), this.screenY(row));
      pen.lineTo(this.screenX(end), this.screenY(end));
      pen.stroke();
    }
    pen.setLineDash([]);
  }

  // The edges of some rows, or those that join two classes. Returns how many there are, and were drawn.
  drawEdges(rows) {
    if (this.edges === "none") return null;
    const [own, plain, across] = [new Set(rows), [], []];
    for (const row of rows) {
      for (const end of DATA.neighbors[row]) {
        const [one, other] = [DATA.codes[row], DATA.codes[end]];
        const isAcross = one !== other && Math.min(one, other) >= 0;
        if (!isAcross && this.edges === "across") continue;
        if (row < end || !own.has(end) || !DATA.neighbors[end].includes(row)) (isAcross ? across : plain).push([row, end]);
      }
    }
    const [found, opacity] = [plain.length + across.length, this.pen.globalAlpha];
    const every = Math.ceil(found / MOST_LINES);
    const [some, crossing] = [plain, across].map((pairs) => pairs.filter((_, at) => at % every === 0));
    const drawn = some.length + crossing.length;
    this.pen.globalAlpha = opacity * Math.min(Math.max(12 / Math.sqrt(drawn), 0.18), 0.7);
    this.lines(some, this.soft, 1);
    this.lines(crossing, this.alarm, 1);
    this.pen.globalAlpha = opacity;
    return { found, drawn };
  }

  drawReasons(radius) {
    const { focus, paint, ink, paper, accent } = this;
    const [neighbors, sources, ends] = [DATA.neighbors, DATA.sources, DATA.directions].map((list) => list?.[focus] ?? []);
    const rays = (rows) => rows.filter((row) => row !== null).map((row) => [focus, row]);
    const covariance = DATA.covariances?.[DATA.covarianceOf[focus]];
    if (covariance) this.stroke(this.ellipse(focus, covariance[1]), accent, 2);
    this.lines(rays(neighbors), this.soft, 1);
    this.lines(rays(sources), ink, 1.5, [5, 4]);
    this.lines(rays(ends), accent, 2.5);
    this.dots(this.marked, radius, paint, paper);
    this.dots(sources, radius + 1.5, paint, ink);
    const [x, y] = this.toScreen(focus);
    const tip = (at, length = (at % 2 ? 0.9 : 2.1) * radius) => [x + length * Math.sin((at * Math.PI) / 5), y - length * Math.cos((at * Math.PI) / 5)];
    const star = outline(Array.from({ length: 10 }, (_, at) => tip(at)));
    Object.assign(this.pen, { fillStyle: paint(focus) }).fill(star);
    this.stroke(star, ink, 1.5);
    ends.forEach((end, at) => end !== null && this.write(coefficient(DATA.hundredths[focus][at]), this.toScreen(end), "600 12px", radius + 9));
  }

  // Two standard deviations around a row, from the covariance of its neighbourhood on the map.
  ellipse(row, [xx, xy, yy]) {
    const [mean, half] = [(xx + yy) / 2, Math.hypot((xx - yy) / 2, xy)];
    const radii = [mean + half, mean - half].map((variance) => (2 * Math.sqrt(Math.max(variance, 0))) / this.unit);
    const path = new Path2D();
    path.ellipse(...this.toScreen(row), ...radii, -Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
    return path;
  }

  // Write on a spot, or `away` from it. Where texts would overlap, the earlier one shows.
  write(whole, [x, y], font, away) {
    const [{ pen }, letters, height] = [this, [...whole], 15];
    const text = letters.length > 34 ? `${letters.slice(0, 20).join("")}…${letters.slice(-12).join("")}` : whole;
    Object.assign(pen, { font: `${font} system-ui, sans-serif`, textAlign: "center", textBaseline: "middle", lineJoin: "round" });
    const { width } = pen.measureText(text);
    if (x > 0 && x < this.size[0]) x = Math.min(Math.max(x, width / 2), this.size[0] - width / 2);
    const clashes = (y) => (box) => Math.abs(box.x - x) < (box.width + width) / 2 + 3 && Math.abs(box.y - y) < height;
    const free = (away ? [y - away, y + away] : [y, y + height, y - height]).find((y) => !this.written.some(clashes(y)));
    if (free === undefined) return;
    this.written.push({ x, y: free, width, text });
    Object.assign(pen, { strokeStyle: this.paper, lineWidth: 4, fillStyle: this.ink });
    pen.strokeText(text, x, free);
    pen.fillText(text, x, free);
  }

  // The row at a spot. Marked rows go before the coloured, and those before the grey.
  nearest([x, y], reach) {
    for (const [rows, within] of [[this.marked, reach / 2], [this.rows, reach], [ALL, reach]]) {
      let [best, least] = [null, within ** 2];
      for (const row of rows) {
        const distance = (this.screenX(row) - x) ** 2 + (this.screenY(row) - y) ** 2;
        if (distance < least) [best, least] = [row, distance];
      }
      if (best !== null) return best;
    }
    return null;
  }

  within(spots) {
    const path = outline(spots);
    // The test takes the canvas's own pixels.
    return ALL.filter((row) => this.pen.isPointInPath(path, devicePixelRatio * this.screenX(row), devicePixelRatio * this.screenY(row)));
  }
}

function outline(spots) {
  const path = new Path2D();
  for (const spot of spots) path.lineTo(...spot);
  path.closePath();
  return path;
}
