// Which part of the map is in view, and the gestures that change it.
"use strict";

const GLIDE = 350; // Milliseconds.
const NEAR = 10; // A close view is about this many rows across.
const SLIP = 5; // A press that moves fewer pixels is a click.
const FARTHEST = 4; // The view spans at most this many whole maps.
const FINEST = 0.02; // The map's units to a pixel. Positions are whole units.

// The view is its `center`, and the map's `unit`s to a pixel. A subclass draws it in `refresh`.
class View {
  constructor(element) {
    Object.assign(this, { element, isLassoing: false, lasso: null });
    this.measure();
    Object.assign(this, this.whole);
    new ResizeObserver(() => {
      // A frame that was hidden at first has no size to keep, so the zoom is kept instead.
      const zoom = this.unit / this.whole.unit;
      this.measure();
      this.look(this.center, zoom * this.whole.unit);
    }).observe(element);
  }

  measure() {
    this.size = [this.element.clientWidth || 1, this.element.clientHeight || 1];
    this.whole = this.viewOf(ALL);
  }

  get view() {
    return { center: this.center, unit: this.unit };
  }

  look(center, unit) {
    Object.assign(this, { center, unit });
    this.refresh();
  }

  screenX(row) {
    return this.size[0] / 2 + (DATA.x[row] - this.center[0]) / this.unit;
  }

  screenY(row) {
    return this.size[1] / 2 - (DATA.y[row] - this.center[1]) / this.unit;
  }

  toScreen(row) {
    return [this.screenX(row), this.screenY(row)];
  }

  viewOf(rows) {
    const spans = [DATA.x, DATA.y].map((axis) => [
      rows.reduce((low, row) => Math.min(low, axis[row]), Infinity),
      rows.reduce((high, row) => Math.max(high, axis[row]), -Infinity),
    ]);
    const room = [this.size[0] - 70, this.size[1] - 110];
    const units = spans.map(([low, high], axis) => (high - low) / Math.max(room[axis], 50));
    return { center: spans.map(([low, high]) => (low + high) / 2), unit: Math.max(...units, 1) };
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

  // Come near enough to tell some rows apart.
  approach(rows) {
    const { center, unit } = this.viewOf(rows);
    const nearest = Math.min(this.whole.unit * Math.min(NEAR / Math.sqrt(ALL.length), 1), this.unit);
    this.glide(nearest < this.whole.unit ? { center, unit: Math.max(1.2 * unit, nearest) } : this.whole);
  }

  // Zoom by a factor, and bring what was at one spot of the screen to another.
  carry(from, to, factor) {
    const unit = Math.min(Math.max(this.unit / factor, FINEST), Math.max(FARTHEST * this.whole.unit, this.unit));
    const shift = (axis) => (from[axis] - this.size[axis] / 2) * this.unit - (to[axis] - this.size[axis] / 2) * unit;
    cancelAnimationFrame(this.gliding);
    this.look([this.center[0] + shift(0), this.center[1] - shift(1)], unit);
  }

  // One pointer drags or draws a lasso, and two pinch. The handlers get spots of the screen.
  listen({ onHover, onClick, onLasso }) {
    const [{ element }, pointers] = [this, new Map()];
    const spotOf = (event) => {
      const box = element.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    };
    const gap = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    let press = null;
    element.onpointerdown = (event) => {
      if (event.button) return;
      element.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, spotOf(event));
      press = pointers.size === 1 ? spotOf(event) : null;
      this.lasso = press && this.isLassoing ? [press] : null;
    };
    element.onpointermove = (event) => {
      const [from, to] = [pointers.get(event.pointerId), spotOf(event)];
      onHover(from ? null : to);
      if (!from || (press && gap(press, to) < SLIP)) return;
      press = null;
      pointers.set(event.pointerId, to);
      const other = [...pointers.values()].find((spot) => spot !== to);
      if (this.lasso) this.lasso.push(to);
      else this.carry(other ?? from, other ?? to, other ? (gap(other, to) || 1) / (gap(other, from) || 1) : 1);
      this.refresh();
    };
    element.onpointerup = element.onpointercancel = (event) => {
      const [isUp, lasso] = [pointers.delete(event.pointerId) && event.type === "pointerup", this.lasso];
      this.lasso = null;
      if (isUp && press) onClick(press, event.pointerType === "touch");
      else if (isUp && lasso) onLasso(lasso);
      this.refresh();
    };
    element.onpointerleave = () => onHover(null);
    const onWheel = (event) => {
      event.preventDefault();
      onHover(null);
      // A pinch on a touchpad arrives as small turns of the wheel, with the control key.
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.carry(spotOf(event), spotOf(event), Math.exp(-pixels / (event.ctrlKey ? 100 : 400)));
    };
    element.addEventListener("wheel", onWheel, { passive: false });
  }
}
