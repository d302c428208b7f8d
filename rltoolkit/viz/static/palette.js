// The hues come from Okabe and Ito's colour-blind-safe set. The still picture reads this object too,
// so it must stay valid JSON.
export const PALETTE = {
  "light": {
    "blue": "#0072b2", "orange": "#d98e00", "green": "#009e73", "red": "#d5481c",
    "purple": "#8256c8", "yellow": "#b8a400", "azure": "#36a3e0", "pink": "#cc6aa0",
    "brown": "#8c5f3a", "grey": "#7d8794", "ink": "#1d232b", "terrain": "#b9c2cd",
    "floor": "#ffffff", "paper": "#ffffff", "backdrop": "#eef1f5", "panel": "#f6f8fa",
    "line": "#dde2e8", "muted": "#636d79", "accent": "#0072b2"
  },
  "dark": {
    "blue": "#4aa3ec", "orange": "#f2ac2e", "green": "#2fc796", "red": "#f97150",
    "purple": "#ad8cf0", "yellow": "#e8dc4c", "azure": "#7fd4f5", "pink": "#e58fbf",
    "brown": "#bd8d62", "grey": "#8b96a4", "ink": "#e7ebf0", "terrain": "#3b4552",
    "floor": "#20262f", "paper": "#171b21", "backdrop": "#0f1216", "panel": "#1d222a",
    "line": "#2d343e", "muted": "#98a2af", "accent": "#4aa3ec"
  }
};
