// The map. Bokeh draws it with WebGL, and handles panning, zooming and the lasso.
"use strict";

const INK = "#1d2430";
const REACH = 10; // How near the pointer must come to a row, in pixels.
const MOST_NAMES = 300;
const GLIDE = 350; // Milliseconds.
const NEAR = 10; // A close view is about this many rows across.

class RowMap {
  constructor(element, nameLayer, { onHover, onClick, onLasso }) {
    Object.assign(this, { element, nameLayer, rows: [], names: [], layers: {} });
    this.ranges = [new Bokeh.Range1d(), new Bokeh.Range1d()];
    this.pan = new Bokeh.PanTool();
    this.lasso = new Bokeh.LassoSelectTool({ continuous: false });
    const zoom = new Bokeh.WheelZoomTool({ speed: 1 / 300 });
    const isFast = hasGraphicsCard();
    this.plot = Bokeh.Plotting.figure({
      x_range: this.ranges[0],
      y_range: this.ranges[1],
      x_axis_type: null,
      y_axis_type: null,
      tools: [this.pan, this.lasso, zoom],
      toolbar_location: null,
      sizing_mode: "stretch_both",
      min_border: 0,
      outline_line_color: null,
      lod_threshold: isFast ? null : 20_000, // Beyond it, a drag draws a tenth of the rows.
      lod_timeout: 200,
      output_backend: isFast ? "webgl" : "canvas",
    });
    Object.assign(this.plot.toolbar, { active_drag: this.pan, active_scroll: zoom });

    const colors = { fill_color: { field: "color" }, line_color: null };
    this.addPoints("rest", { fill_color: "#e2e5ea", line_color: null });
    this.lasso.renderers = [this.addPoints("rows", colors)];
    this.addPoints("labeled", { ...colors, line_color: INK });
    this.veil = new Bokeh.BoxAnnotation({ level: "glyph", fill_color: "white", fill_alpha: 0.65, line_color: null });
    this.plot.renderers = [...this.plot.renderers, this.veil];
    this.addLines("toNeighbors", { line_color: "#6b7685" });
    this.addLines("toSources", { line_color: INK, line_width: 1.5, line_dash: "dashed" });
    this.addPoints("neighbors", { ...colors, line_color: "white", size: 11 });
    this.addPoints("sources", { ...colors, line_color: INK, line_width: 2, size: 14 });
    this.addPoints("focus", { ...colors, line_color: INK, line_width: 1.5, size: 22, marker: "star" });
    this.layers.rest.visible = false;
    this.layers.rest.data_source.data = this.pointData(ALL, () => GREY);
    // The pointer's ring is an element, so that hovering never redraws the map.
    this.ring = element.appendChild(tag("div", { id: "ring", hidden: true }));

    const rowAt = (event) => {
      const box = element.getBoundingClientRect();
      return this.nearest(event.clientX - box.left, event.clientY - box.top);
    };
    element.addEventListener("pointermove", (event) => onHover(event.buttons ? null : rowAt(event)));
    for (const type of ["pointerleave", "wheel"]) element.addEventListener(type, () => onHover(null), true);
    this.plot.on_event("tap", (event) => onClick(this.nearest(event.sx, event.sy)));
    const { selected } = this.layers.rows.data_source;
    selected.properties.indices.change.connect(() => {
      const rows = Array.from(selected.indices, (at) => this.rows[at]);
      if (rows.length) setTimeout(() => onLasso(rows.sort((a, b) => a - b)));
    });
    for (const range of this.ranges) range.change.connect(() => this.refresh());
  }

  async open() {
    this.whole = this.viewOf(ALL);
    this.look(this.whole.center, this.whole.unit);
    await Bokeh.Plotting.show(this.plot, this.element);
    new ResizeObserver(() => {
      // A frame that was hidden at first has no size to keep, so the zoom is kept instead.
      const zoom = this.unit / this.whole.unit;
      this.whole = this.viewOf(ALL);
      this.look(this.center, zoom * this.whole.unit);
    }).observe(this.element);
  }

  addPoints(name, style) {
    const source = new Bokeh.ColumnDataSource({ data: this.pointData([]) });
    const layer = this.plot.scatter({ x: { field: "x" }, y: { field: "y" }, source, ...style });
    Object.assign(layer, { selection_glyph: null, nonselection_glyph: null });
    return (this.layers[name] = layer);
  }

  addLines(name, style) {
    const source = new Bokeh.ColumnDataSource({ data: { xs: [], ys: [] } });
    const fields = { xs: { field: "xs" }, ys: { field: "ys" } };
    this.layers[name] = this.plot.multi_line({ ...fields, source, ...style });
  }

  pointData(rows, paint) {
    const [x, y] = [DATA.x, DATA.y].map((axis) => Float32Array.from(rows, (row) => axis[row]));
    return { x, y, color: rows.map((row) => paint(row)) };
  }

  // Colour some rows, and grey the rest. A focus is shown with its neighbours and sources.
  show(rows, paint, focus) {
    const [neighbors, sources] = [DATA.neighbors[focus] ?? [], DATA.sources?.[focus] ?? []];
    const marked = { neighbors, sources, focus: focus === null ? [] : [focus] };
    this.marked = Object.values(marked).flat();
    if (rows !== this.selection || paint !== this.paint) {
      Object.assign(this, { selection: rows, paint, rows: shuffled(rows) });
      // Where every row has a label, rings would say nothing.
      const labeled = GIVEN.size < ALL.length ? rows.filter((row) => GIVEN.has(row)) : [];
      this.layers.rows.data_source.selected.indices = [];
      this.layers.rows.data_source.data = this.pointData(this.rows, paint);
      this.layers.labeled.data_source.data = this.pointData(labeled, paint);
      this.layers.rest.visible = rows.length < ALL.length;
    }
    for (const [name, some] of Object.entries(marked)) {
      this.layers[name].data_source.data = this.pointData(some, paint);
    }
    for (const [name, ends] of [["toNeighbors", neighbors], ["toSources", sources]]) {
      const [xs, ys] = [DATA.x, DATA.y].map((axis) => ends.map((end) => [axis[focus], axis[end]]));
      this.layers[name].data_source.data = { xs, ys };
    }
    this.veil.visible = focus !== null;
    this.resizeMarkers();
    this.refresh();
  }

  // Name some classes, each at a row. Where names would overlap, the earlier one shows.
  name(anchors, isFaint) {
    const rows = anchors.slice(0, MOST_NAMES);
    const spans = rows.map((row) => tag("span", { className: "cut" }, classOf(row)));
    this.nameLayer.classList.toggle("few", rows.length <= 12);
    this.nameLayer.classList.toggle("faint", isFaint);
    this.nameLayer.replaceChildren(...spans);
    this.names = spans.map((span, at) => ({ span, row: rows[at], width: span.offsetWidth, height: span.offsetHeight }));
    this.refresh();
  }

  // Markers grow with the zoom in a few steps, since each step costs a pass over the rows.
  resizeMarkers() {
    const zoomed = 2 ** (Math.round(Math.log2(this.whole.unit / this.unit)) / 2);
    const room = Math.sqrt(Math.min(...this.size));
    const size = (n) => Math.min(Math.max(1.15 * room * zoomed * n ** -0.25, 1.5), 11);
    const rows = size(Math.sqrt(ALL.length * this.rows.length));
    const sizes = { rest: size(ALL.length), rows, labeled: Math.max(size(3 * GIVEN.size), rows) };
    for (const [name, value] of Object.entries(sizes)) {
      const { glyph, visible } = this.layers[name];
      if (visible && glyph.size.value !== value) glyph.size = { value };
    }
  }

  // Fit the markers and the names to the view, once a frame.
  refresh() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      this.resizeMarkers();
      const placed = [];
      for (const { span, row, width, height } of this.names) {
        const [x, y] = this.toScreen(row);
        const clashes = (top) => (box) =>
          Math.abs(box.x - x) < (box.width + width) / 2 + 2 && Math.abs(box.top - top) <= height;
        const top = [y - height / 2, y + height * 0.6, y - height * 1.6].find((top) => !placed.some(clashes(top)));
        Object.assign(span.style, { left: `${x - width / 2}px`, top: `${top}px` });
        span.hidden = top === undefined;
        if (!span.hidden) placed.push({ x, top, width });
      }
    });
  }

  // The view is its centre, and the map's units to a pixel. Both axes share one scale.
  get center() {
    return this.ranges.map((range) => (range.start + range.end) / 2);
  }

  get unit() {
    return (this.ranges[0].end - this.ranges[0].start) / this.size[0];
  }

  look(center, unit) {
    this.size = [this.element.clientWidth || 1, this.element.clientHeight || 1];
    this.ranges.forEach((range, axis) => {
      const half = (unit * this.size[axis]) / 2;
      range.setv({ start: center[axis] - half, end: center[axis] + half });
    });
  }

  viewOf(rows) {
    const spans = [DATA.x, DATA.y].map((axis) => [
      rows.reduce((low, row) => Math.min(low, axis[row]), Infinity),
      rows.reduce((high, row) => Math.max(high, axis[row]), -Infinity),
    ]);
    const room = [this.element.clientWidth - 70, this.element.clientHeight - 90];
    const units = spans.map(([low, high], axis) => (high - low) / Math.max(room[axis], 50));
    return { center: spans.map(([low, high]) => (low + high) / 2), unit: Math.max(...units, 1) };
  }

  get view() {
    return { center: this.center, unit: this.unit };
  }

  // Move to a view in a way that the eye can follow.
  glide(to) {
    const [from, start] = [this.view, performance.now()];
    const duration = matchMedia("(prefers-reduced-motion)").matches ? 0 : GLIDE;
    const step = () => {
      const part = duration ? Math.min((performance.now() - start) / duration, 1) : 1;
      const mix = (a, b) => a + (b - a) * Math.sin((part * Math.PI) / 2);
      this.look(from.center.map((at, axis) => mix(at, to.center[axis])), mix(from.unit, to.unit));
      if (part < 1) this.gliding = requestAnimationFrame(step);
    };
    cancelAnimationFrame(this.gliding);
    step();
  }

  // Move the view, or widen it, only if one of the rows lies outside it.
  reveal(rows) {
    const [{ center, unit }, now] = [this.viewOf(rows), this.view];
    const fits = (at, axis) => Math.abs(at - now.center[axis]) <= ((now.unit - unit) * this.size[axis]) / 2;
    if (!center.every(fits)) this.glide({ center, unit: Math.max(unit, now.unit) });
  }

  // Come near enough to tell the marked rows apart.
  approach() {
    const { center, unit } = this.viewOf(this.marked);
    const nearest = Math.min(this.whole.unit * Math.min(NEAR / Math.sqrt(ALL.length), 1), this.unit);
    this.glide({ center, unit: Math.max(1.2 * unit, nearest) });
  }

  toScreen(row) {
    const [{ start }, { end }] = this.ranges;
    return [(DATA.x[row] - start) / this.unit, (end - DATA.y[row]) / this.unit];
  }

  // The row under the pointer. Marked rows go before the coloured, and those before the grey.
  nearest(left, top) {
    const [x, y] = [this.ranges[0].start + left * this.unit, this.ranges[1].end - top * this.unit];
    for (const [rows, reach] of [[this.marked, REACH / 2], [this.rows, REACH], [ALL, REACH]]) {
      let [best, least] = [null, (reach * this.unit) ** 2];
      for (const row of rows ?? []) {
        const distance = (DATA.x[row] - x) ** 2 + (DATA.y[row] - y) ** 2;
        if (distance < least) [best, least] = [row, distance];
      }
      if (best !== null) return best;
    }
    return null;
  }

  point(row) {
    this.ring.hidden = row === null;
    if (row === null) return;
    const [x, y] = this.toScreen(row);
    Object.assign(this.ring.style, { left: `${x}px`, top: `${y}px` });
  }
}

// WebGL that is emulated in software is several times slower than a plain canvas.
function hasGraphicsCard() {
  const gl = document.createElement("canvas").getContext("webgl");
  const name = gl?.getExtension("WEBGL_debug_renderer_info")?.UNMASKED_RENDERER_WEBGL;
  return Boolean(gl) && !/swiftshader|llvmpipe|basic render/i.test(gl.getParameter(name ?? gl.RENDERER));
}

// In the data's order, the last class would cover the others.
function shuffled(rows) {
  const piles = Array.from({ length: 61 }, () => []);
  rows.forEach((row, at) => piles[at % piles.length].push(row));
  return piles.flat();
}
