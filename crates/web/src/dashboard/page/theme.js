// The button for light or dark. The system's theme applies until the user chooses the other.

import { byId } from "./dom.js";

const root = document.documentElement;

function toggleTheme() {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const otherTheme = systemIsDark ? "light" : "dark";
  const theme = root.dataset.theme ? "" : otherTheme;
  root.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme").addEventListener("click", toggleTheme);
