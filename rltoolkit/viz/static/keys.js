// The keyboard.

export const KEY_HELP = [
  ["Space, K", "play or pause"],
  ["← →", "step; ten steps with Shift, one frame with Ctrl"],
  ["J L", "a second back or on; ten with Shift, one frame with Ctrl"],
  ["Home End", "the start, the end"],
  ["↑ ↓", "the previous or next event"],
  ["P N", "the previous or next disagreement with the policy"],
  ["< >", "slower, faster"],
  ["F C T", "fit the map, change the camera, trails"],
  ["Wheel, + −", "zoom the map or the timeline; double-click to fit"],
  ["Esc", "give the keys and the wheel back to the page"],
];

/** Keys that mean something here go no further; all others, such as Ctrl+S, reach the notebook. */
export function handleKey(viewer, event) {
  const { world, scene } = viewer;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const native =
    event.target.matches("select") ||
    (event.target.matches("button") && [" ", "Enter"].includes(key));
  if (native && !event.ctrlKey && !event.metaKey && !event.shiftKey) event.stopPropagation();
  if (native || event.altKey || event.metaKey) return;
  const way = { ArrowLeft: -1, j: -1, ArrowRight: 1, l: 1 }[key];
  const many = event.shiftKey ? 10 : 1;
  const zoom = (factor) =>
    (world ?? viewer.timeline).zoomBy(factor, world ? undefined : viewer.frame);
  const stepping = () => {
    if (event.ctrlKey) viewer.jump(viewer.frame + way);
    else if (key.length > 1 || viewer.stepLane) viewer.step(way * many);
    else viewer.seek(viewer.frame + way * many * Math.max(Math.round(scene.rate), 1));
  };
  const actions = {
    " ": () => viewer.play(!viewer.playing),
    k: () => viewer.play(!viewer.playing),
    Home: () => viewer.seek(scene.first),
    End: () => viewer.seek(scene.last),
    ArrowUp: () => viewer.events?.jump(-1),
    ArrowDown: () => viewer.events?.jump(1),
    p: () => viewer.timeline.jumpToDisagreement?.(-1),
    n: () => viewer.timeline.jumpToDisagreement?.(1),
    "<": () => viewer.changeSpeed(-1),
    ">": () => viewer.changeSpeed(1),
    f: () => (world ? world.fit() : viewer.timeline.show(viewer.timeline.whole)),
    c: () => world?.followNext(),
    t: () => world?.toggleTrails(),
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
    "?": () => viewer.toggleSheet(KEY_HELP),
    Escape: () => (viewer.sheet.hidden ? leave(viewer) : (viewer.sheet.hidden = true)),
  };
  const action = way ? stepping : !event.ctrlKey && actions[key];
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}

function leave(viewer) {
  document.activeElement.blur();
  viewer.node.parentElement.closest("[tabindex]")?.focus({ preventScroll: true });
}
