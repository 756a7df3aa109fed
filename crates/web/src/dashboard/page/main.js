// Starts the page. Each of these modules attaches itself to its part of it.

import "./shortcuts.js";
import "./nodes.js";
import "./panel.js";
import "./queue.js";
import "./summary.js";
import "./views.js";
import { byId } from "./dom.js";
import { start } from "./job-feed.js";

// The system's theme holds until the other is chosen.
const root = document.documentElement.dataset;
root.theme = localStorage.getItem("theme") ?? "";
byId("theme").addEventListener("click", () => {
  root.theme = root.theme ? "" : matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  localStorage.setItem("theme", root.theme);
});

start();
