// The explorer is made of ipywidgets' own controls. This invisible part keeps their keys in it.

import { keepFromNotebook } from "./shortcuts.js";

export default {
  render({ el }) {
    el.classList.add("rl-live");
    // `el` is not in the panel yet, so the panel is looked for when a key is on its way down.
    const guard = () => el.closest(".rl-explorer")?.addEventListener("keydown", keepFromNotebook);
    document.addEventListener("keydown", guard, true);
    return () => document.removeEventListener("keydown", guard, true);
  },
};
