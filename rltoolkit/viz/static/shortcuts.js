// Keeps a notebook's one-key shortcuts, such as X to cut the cell, from acting on a widget's keys.

/** Chords such as Ctrl+S and Shift+Enter, and the function keys, are still the notebook's. */
export function keepFromNotebook(event) {
  const chord = event.ctrlKey || event.metaKey || event.altKey;
  const runsCell = event.key === "Enter" && event.shiftKey;
  if (!chord && !runsCell && !/^(F\d+|Escape)$/.test(event.key)) event.stopPropagation();
}
