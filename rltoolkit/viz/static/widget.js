// Starts the viewer in a notebook, and keeps its frame and actor equal to Python's.

import { unpack } from "./data.js";
import { element } from "./dom.js";
import { Viewer } from "./viewer.js";

const REPORT_MS = 120;
const ASK_AFTER_MS = 400;
const GIVE_UP_AFTER_MS = 4000;

/** Collects the pieces in which the kernel sends the episode. */
class Download {
  constructor() {
    this.received = 0;
    this.done = new Promise((resolve) => (this.finish = resolve));
  }

  add({ offset, total }, [piece]) {
    if (this.complete) return;
    if (offset === 0) Object.assign(this, { bytes: new Uint8Array(total), received: 0 });
    if (offset !== this.received || !this.bytes) return;
    this.bytes.set(
      new Uint8Array(piece.buffer ?? piece, piece.byteOffset, piece.byteLength),
      offset,
    );
    this.received += piece.byteLength;
    this.complete = this.received === total;
    if (this.complete) this.finish();
  }

  /** Unpacked once, when the first view needs it. */
  async scene() {
    await this.done;
    this.unpacked ??= unpack(this.bytes);
    this.bytes = null;
    return this.unpacked;
  }
}

function connect(model, host, scene) {
  let timer = null;
  let reporting = false;
  const report = () => {
    timer = null;
    reporting = true;
    model.set("frame", viewer.frame);
    model.set("_actor_position", viewer.actor);
    model.save_changes();
    reporting = false;
  };
  const viewer = new Viewer(host, scene, {
    ...model.get("_options"),
    frame: model.get("frame"),
    actor: model.get("_actor_position"),
    onChange: () => (timer ??= setTimeout(report, REPORT_MS)),
  });
  model.on("change:frame", () => reporting || viewer.seek(model.get("frame"), true));
  model.on(
    "change:_actor_position",
    () => reporting || viewer.choose(model.get("_actor_position"), true),
  );
  return () => {
    clearTimeout(timer);
    viewer.destroy();
  };
}

export default () => {
  let download = new Download();
  return {
    initialize({ model }) {
      model.on("msg:custom", (message, buffers) => download?.add(message, buffers));
      return () => (download = null);
    },

    render({ model, el }) {
      const status = element("div", "status", "Loading the replay…");
      // While it is .rl-live, outputs.css hides the still picture.
      el.classList.add("rl-host", "rl-live");
      el.append(status);
      // The kernel sends the episode when the widget is made. A page opened later has to ask.
      const timers = [
        setTimeout(() => download?.received || model.send("episode"), ASK_AFTER_MS),
        setTimeout(() => {
          if (download?.received) return;
          status.textContent =
            "The replay is waiting for its kernel. If none is running, run this cell.";
          el.classList.remove("rl-live");
        }, GIVE_UP_AFTER_MS),
      ];
      let removed = false;
      let disconnect = null;
      download
        .scene()
        .then((scene) => {
          if (removed) return;
          el.replaceChildren();
          el.classList.add("rl-live");
          disconnect = connect(model, el, scene);
        })
        .catch((error) =>
          el.replaceChildren(element("div", "status", `The replay failed: ${error}`)),
        );
      return () => {
        removed = true;
        timers.forEach(clearTimeout);
        disconnect?.();
        el.replaceChildren();
      };
    },
  };
};
