// Which part of the map is in view, and from which side.
//
// Points and directions have three coordinates, of which a flat map's last is 0. A spot is a place
// on the screen, as [x, y] in pixels.
"use strict";

const GLIDE = 350; // Milliseconds.
const NEAR = 10; // A close view is about this many rows across.
const MARGIN = 32; // Pixels around the rows that a view fits.
const LEAST_ZOOM = 0.25;
const MOST_ZOOM = 5000;
const MOST_FIT_ZOOM = 1.4; // Any closer, and a turn would take many rows out of view.

const inner = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const moved = (point, direction, distance) => point.map((at, axis) => at + distance * direction[axis]);

// Two perpendicular directions, turned in their own plane.
function turned(first, second, angle) {
  const cos = Math.cos(angle);
  const sin = Math.sin(angle);
  return [
    first.map((at, axis) => cos * at - sin * second[axis]),
    first.map((at, axis) => sin * at + cos * second[axis]),
  ];
}

// The view looks at its `center`. The directions `right`, `up` and `toward` the viewer say how it is
// turned, and at a `zoom` of 1 the whole map fits. `onChange` is called whenever any of them change.
class View {
  constructor(element, onChange) {
    this.element = element;
    this.onChange = onChange;
    this.size = [1, 1];
    // Each row's spot, and how far it lies in front of the centre.
    this.x = new Float64Array(ALL.length);
    this.y = new Float64Array(ALL.length);
    this.depth = new Float64Array(ALL.length);
    new ResizeObserver(() => this.measure()).observe(element);
  }

  // Show the whole of one of the page's maps.
  open(layout) {
    cancelAnimationFrame(this.gliding);
    this.layout = layout;
    this.isSolid = layout.axes.length === 3;
    this.axes = this.isSolid ? layout.axes : [...layout.axes, new Float64Array(ALL.length)];
    this.extent = this.extentOf(ALL);
    this.place = { center: this.extent.center, zoom: 1 };
    this.right = [1, 0, 0];
    this.up = [0, 1, 0];
    this.toward = [0, 0, 1];
    if (this.isSolid) {
      // The third axis stands upright, and is seen from a little above.
      [this.right, this.up] = turned(this.right, this.up, -0.5);
      [this.toward, this.up] = turned(this.toward, this.up, 1.05);
    }
    this.measure();
    this.look(this.whole);
  }

  // The place that shows every row. In space they seldom fill their ball, so it may come closer.
  get whole() {
    const { center } = this.extent;
    if (!this.isSolid) return { center, zoom: 1 };
    const seen = { width: 0, height: 0 };
    for (const row of ALL) {
      const offset = moved(this.pointOf(row), center, -1);
      seen.width = Math.max(seen.width, 2 * Math.abs(inner(offset, this.right)));
      seen.height = Math.max(seen.height, 2 * Math.abs(inner(offset, this.up)));
    }
    return { center, zoom: Math.min(this.unitToFit(this.extent) / this.unitToFit(seen), MOST_FIT_ZOOM) };
  }

  measure() {
    // A hidden map has no size, so it keeps its last one.
    if (this.element.clientHeight) this.size = [this.element.clientWidth, this.element.clientHeight];
    this.look(this.place);
  }

  look(place) {
    this.place = place;
    this.unit = this.unitToFit(this.extent) / place.zoom; // The map's length of one pixel.
    const offset = [0, 0, 0];
    for (const row of ALL) {
      for (let axis = 0; axis < 3; axis++) offset[axis] = this.axes[axis][row] - place.center[axis];
      this.x[row] = this.size[0] / 2 + inner(offset, this.right) / this.unit;
      this.y[row] = this.size[1] / 2 - inner(offset, this.up) / this.unit;
      this.depth[row] = inner(offset, this.toward);
    }
    this.onChange();
  }

  pointOf(row) {
    return this.axes.map((axis) => axis[row]);
  }

  spotOf(row) {
    return [this.x[row], this.y[row]];
  }

  shows(row) {
    return this.x[row] >= 0 && this.x[row] <= this.size[0] && this.y[row] >= 0 && this.y[row] <= this.size[1];
  }

  // The middle of some rows, and the width and height that they take however they are turned.
  extentOf(rows) {
    const lows = this.axes.map((axis) => rows.reduce((low, row) => Math.min(low, axis[row]), Infinity));
    const highs = this.axes.map((axis) => rows.reduce((high, row) => Math.max(high, axis[row]), -Infinity));
    const center = lows.map((low, axis) => (low + highs[axis]) / 2);
    if (!this.isSolid) return { center, width: highs[0] - lows[0], height: highs[1] - lows[1] };
    let radius = 0;
    for (const row of rows) radius = Math.max(radius, Math.hypot(...moved(this.pointOf(row), center, -1)));
    return { center, width: 2 * radius, height: 2 * radius };
  }

  unitToFit({ width, height }) {
    const [across, down] = this.size.map((side) => Math.max(side - 2 * MARGIN, 50));
    return Math.max(width / across, height / down, 1);
  }

  // The place from which some rows just fit.
  placeOf(rows) {
    const extent = this.extentOf(rows);
    return { center: extent.center, zoom: this.unitToFit(this.extent) / this.unitToFit(extent) };
  }

  // Move to a place in a way that the eye can follow.
  glide(to) {
    cancelAnimationFrame(this.gliding);
    if (matchMedia("(prefers-reduced-motion)").matches) {
      this.look(to);
      return;
    }
    const from = this.place;
    const start = performance.now();
    const step = () => {
      const elapsed = Math.min((performance.now() - start) / GLIDE, 1);
      const mix = (a, b) => a + (b - a) * Math.sin((elapsed * Math.PI) / 2);
      const center = from.center.map((at, axis) => mix(at, to.center[axis]));
      this.look({ center, zoom: 1 / mix(1 / from.zoom, 1 / to.zoom) });
      if (elapsed < 1) this.gliding = requestAnimationFrame(step);
    };
    step();
  }

  // Move the view, or widen it, only if one of the rows lies outside it.
  reveal(rows) {
    if (rows.every((row) => this.shows(row))) return;
    const { center, zoom } = this.placeOf(rows);
    this.glide({ center, zoom: Math.min(zoom, this.place.zoom) });
  }

  // Come near enough to tell some rows apart.
  approach(rows) {
    const { center, zoom } = this.placeOf(rows);
    const closeZoom = Math.max(Math.sqrt(ALL.length) / NEAR, this.place.zoom);
    if (closeZoom <= 1) this.glide(this.whole);
    else this.glide({ center, zoom: Math.min(zoom / 1.2, closeZoom) });
  }

  // Zoom by a factor, and bring what was at one spot to another.
  carry(from, to, factor) {
    cancelAnimationFrame(this.gliding);
    const zoom = Math.min(Math.max(this.place.zoom * factor, LEAST_ZOOM), MOST_ZOOM);
    const unit = this.unitToFit(this.extent) / zoom;
    const [across, down] = this.size.map((side, axis) => {
      return (from[axis] - side / 2) * this.unit - (to[axis] - side / 2) * unit;
    });
    const center = moved(moved(this.place.center, this.right, across), this.up, -down);
    this.look({ center, zoom });
  }

  // Turn the rows like a ball whose near side is dragged by so many pixels.
  turn(across, down) {
    cancelAnimationFrame(this.gliding);
    const anglePerPixel = Math.PI / Math.min(...this.size);
    [this.toward, this.right] = turned(this.toward, this.right, across * anglePerPixel);
    [this.toward, this.up] = turned(this.toward, this.up, -down * anglePerPixel);
    this.look(this.place);
  }

  // Bring the centre to a row's depth. The picture stays the same, but will turn about that depth.
  pivotAt(row) {
    this.look({ center: moved(this.place.center, this.toward, this.depth[row]), zoom: this.place.zoom });
  }
}
