// What the mouse, fingers and keys do on the map.
"use strict";

const SLIP = 5; // A press that moves fewer pixels is a click.
const REACH = 10; // How near the pointer must come to a row, in pixels. A finger gets twice that.
const KEY_STEP = 30; // An arrow key drags by so many pixels.
const KEY_ZOOMS = { "+": 1.25, "=": 1.25, "-": 0.8 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

// One pointer does what `mode` says: "turn", "pan" or "lasso". Two pointers pinch and pan.
class Gestures {
  constructor(map, { onHover, onClick, onLasso }) {
    this.map = map;
    this.view = map.view;
    this.onHover = onHover;
    this.onClick = onClick;
    this.onLasso = onLasso;
    this.mode = "pan";
    this.pointers = new Map(); // The last spot of each pointer that is down.
    this.clickSpot = null; // Where a press began, while it may still be a click.

    const { canvas } = map;
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.move(event);
    canvas.onpointerup = (event) => this.release(event);
    canvas.onpointercancel = (event) => this.release(event);
    canvas.onpointerleave = () => onHover(null);
    canvas.onkeydown = (event) => this.key(event);
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  spotOf(event) {
    const box = this.map.canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  get middle() {
    return this.view.size.map((side) => side / 2);
  }

  press(event) {
    if (event.button !== 0) return;
    const spot = this.spotOf(event);
    this.map.canvas.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, spot);
    const isAlone = this.pointers.size === 1;
    this.clickSpot = isAlone ? spot : null;
    this.map.lasso = isAlone && this.mode === "lasso" ? [spot] : null;
    if (this.mode === "turn") this.choosePivot();
  }

  move(event) {
    const from = this.pointers.get(event.pointerId);
    const to = this.spotOf(event);
    if (!from) {
      this.onHover(this.map.nearest(to, REACH));
      return;
    }
    this.onHover(null);
    if (this.clickSpot && distance(this.clickSpot, to) < SLIP) return;
    this.clickSpot = null;
    this.pointers.set(event.pointerId, to);

    const other = [...this.pointers.values()].find((spot) => spot !== to);
    if (other) {
      const factor = (distance(other, to) || 1) / (distance(other, from) || 1);
      const between = (spot) => [(spot[0] + other[0]) / 2, (spot[1] + other[1]) / 2];
      this.view.carry(between(from), between(to), factor);
    } else if (this.map.lasso) {
      this.map.lasso.push(to);
      this.map.refresh();
    } else if (this.mode === "turn" && !event.shiftKey) {
      this.view.turn(to[0] - from[0], to[1] - from[1]);
    } else {
      this.view.carry(from, to, 1);
    }
  }

  release(event) {
    const wasDown = this.pointers.delete(event.pointerId);
    const { lasso } = this.map;
    this.map.lasso = null;
    if (lasso) this.map.refresh();
    if (!wasDown || event.type === "pointercancel") return;
    if (this.clickSpot) {
      const reach = event.pointerType === "touch" ? 2 * REACH : REACH;
      this.onClick(this.map.nearest(this.clickSpot, reach));
    } else if (lasso) {
      this.onLasso(this.map.within(lasso));
    }
  }

  wheel(event) {
    event.preventDefault();
    this.onHover(null);
    const isInLines = event.deltaMode !== WheelEvent.DOM_DELTA_PIXEL;
    const pixels = isInLines ? 30 * event.deltaY : event.deltaY;
    // A pinch on a touchpad arrives as small turns of the wheel, with the control key.
    const factor = Math.exp(-pixels / (event.ctrlKey ? 100 : 400));
    const spot = this.spotOf(event);
    this.view.carry(spot, spot, factor);
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) {
      const [across, down] = ARROWS[event.key].map((sign) => sign * KEY_STEP);
      if (this.view.isSolid && !event.shiftKey) {
        this.choosePivot();
        this.view.turn(across, down);
      } else {
        this.view.carry([across, down], [0, 0], 1);
      }
    } else if (event.key in KEY_ZOOMS) {
      this.view.carry(this.middle, this.middle, KEY_ZOOMS[event.key]);
    } else if (event.key === "Home") {
      this.view.glide(this.view.whole);
    } else if (event.key === "Enter") {
      this.onClick(this.map.nearest(this.middle, Infinity));
    } else {
      return;
    }
    event.preventDefault();
  }

  // In a close view, rows that lie far behind the centre would swing out of sight at once.
  choosePivot() {
    if (this.view.place.zoom < 2) return;
    this.view.pivotAt(this.map.focus ?? this.map.nearest(this.middle, Infinity));
  }
}
