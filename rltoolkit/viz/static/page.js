// Starts the viewer in a page of its own.

import { unpack } from "./data.js";
import { button, element, icon } from "./dom.js";
import { handleKey } from "./keys.js";
import { Viewer } from "./viewer.js";

function wholeNumberIn(parameters, name, otherwise) {
  const text = parameters.get(name) ?? "";
  return Number(/^-?\d+$/.test(text) ? text : otherwise);
}

function bytesOf(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** An address with the frame and the actor on show. */
function atThisMoment(viewer, address) {
  const url = new URL(address, location.href);
  url.searchParams.set("tick", viewer.frame);
  if (viewer.scene.actors.length > 1) url.searchParams.set("actor", viewer.actor);
  return url;
}

/** Put the address of this moment in the address bar, and on the clipboard if that is allowed. */
async function offerLink(viewer, anchor) {
  const address = atThisMoment(viewer, location.href);
  let title = "Link copied";
  try {
    history.replaceState(null, "", address);
    await navigator.clipboard.writeText(address.href);
  } catch {
    title = "Copy the link from the address bar";
  }
  const { left, bottom } = anchor.getBoundingClientRect();
  viewer.tip({ title, lines: [["", address.href]], x: left, y: bottom - 10 });
  setTimeout(() => viewer.tip(null), 2500);
}

async function start() {
  const host = document.querySelector("main");
  const holder = document.getElementById("packed");
  const packed = bytesOf(holder.textContent);
  holder.remove();
  const parameters = new URLSearchParams(location.search);
  const scene = await unpack(packed);
  const alone = window.top === window;
  const { home } = host.dataset;
  const link = button("link", icon("link"), `Copy a link to this ${scene.unit}`, () =>
    offerLink(viewer, link),
  );
  // From the page that embeds it to the whole window, and back, at the same moment.
  const way = Object.assign(element("a", "button way", alone ? "Back" : "Full window"), {
    target: "_top",
  });
  const keepPlace = () => (way.href = atThisMoment(viewer, alone ? home : location.href));
  const viewer = new Viewer(host, scene, {
    frame: wholeNumberIn(parameters, "tick", host.dataset.frame),
    actor: wholeNumberIn(parameters, "actor", host.dataset.actor),
    theme: host.dataset.theme,
    height: "fill",
    alone,
    extras: home ? [way, link] : [link],
    onChange: home ? keepPlace : null,
  });
  if (home) keepPlace();
  // So that the browser's own Back button returns to this moment too.
  way.addEventListener("click", () => {
    for (const each of [window, top]) {
      each.history.replaceState(null, "", atThisMoment(viewer, each.location.href));
    }
  });
  document.addEventListener("keydown", (event) => {
    if (event.target === document.body) handleKey(viewer, event);
  });
  // Inside another page it waits for a click, or it would take that page's wheel.
  if (alone) viewer.node.focus({ preventScroll: true });
}

start();
