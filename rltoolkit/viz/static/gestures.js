// What a mouse, a pen or fingers do on a canvas, as one set of gestures.

// How far a press may wander and still be a tap, in pixels.
const MOUSE_SLACK = 3;
const FINGER_SLACK = 10;

/**
 * Calls `on.point(at)` for the place whose values to show, or with null; `on.tap(at)`;
 * `on.drag(at, dx, dy)`; and `on.zoom(factor, at, dx, dy)` for a pinch or the wheel.
 * `at` is { x, y, touch }, in pixels from the canvas's corner.
 *
 * The wheel and an upright swipe are left to the page until `isActive()`, so that it can scroll.
 */
export function listenForGestures(canvas, on, isActive, signal) {
  const pressed = new Map();
  let moved = false;
  const placeOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top, touch: event.pointerType === "touch" };
  };
  const pinch = (from, to, still) => {
    const apart = (at) => Math.max(Math.hypot(at.x - still.x, at.y - still.y), 1);
    const middle = { x: (from.x + still.x) / 2, y: (from.y + still.y) / 2 };
    on.zoom(apart(to) / apart(from), middle, (to.x - from.x) / 2, (to.y - from.y) / 2);
  };

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, placeOf(event));
    moved = pressed.size > 1;
  });
  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [pressed.get(event.pointerId), placeOf(event)];
    if (!to.touch) on.point(to);
    if (!from) return;
    moved ||= Math.hypot(to.x - from.x, to.y - from.y) > (to.touch ? FINGER_SLACK : MOUSE_SLACK);
    if (!moved) return;
    const other = [...pressed.values()].find((at) => at !== from);
    pressed.set(event.pointerId, to);
    if (other) pinch(from, to, other);
    else on.drag(to, to.x - from.x, to.y - from.y);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (pressed.has(event.pointerId) && !moved) {
      on.point(placeOf(event));
      on.tap(placeOf(event));
    }
    // Fingers never lift together, and the last one of a pinch must not become a drag.
    pressed.clear();
  });
  canvas.addEventListener("pointercancel", () => pressed.clear());
  // A finger cannot hover, so what it tapped stays on show until the next touch anywhere.
  canvas.addEventListener("pointerleave", (event) => placeOf(event).touch || on.point(null));
  const touched = (event) => event.pointerType === "touch" && on.point(null);
  document.addEventListener("pointerdown", touched, { capture: true, signal });

  const keepPinch = (event) => event.touches.length > 1 && event.cancelable && event.preventDefault();
  canvas.addEventListener("touchmove", keepPinch, { passive: false });
  const wheel = (event) => {
    if (!event.ctrlKey && !isActive()) return;
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    on.zoom(Math.exp(-Math.min(Math.max(pixels, -200), 200) / 400), placeOf(event), 0, 0);
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
