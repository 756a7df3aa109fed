// The table of jobs. Only the rows in sight exist, and each keeps its element while it stays in sight.

import { cluster, onCluster } from "./cluster-feed.js";
import { COLUMNS } from "./queue-columns.js";
import { byId, eachFrame, fill, h, morph, onClick, say } from "./dom.js";
import { feed, jobs, onJobs } from "./job-feed.js";
import { count, counted, now } from "./format.js";
import { ENDED, RUNNING, WAITING } from "./job.js";
import { choices } from "./widgets.js";
import { go, onMove, place } from "./address.js";
import { listed, merge, refilter, resort, wanted } from "./queue-listing.js";
import { drawTimeline } from "./timeline.js";

const ROW_PIXELS = 30;
const SPARE_ROWS = 6;
/** @type {[string, string][]} */
const STAGES = [
  ["", "All"],
  [`${RUNNING}`, "Running"],
  [`${WAITING}`, "Waiting"],
  [`${ENDED}`, "Ended"],
];

const [grid, rows] = [byId("grid"), byId("rows")];
const search = /** @type {HTMLInputElement} */ (byId("search"));
/** The job that the arrow keys are on. */
let current = -1;
/**
 * What each of the rows' elements shows.
 * @type {{ job?: object, look?: string }[]}
 */
const shown = [];

/** @param {import("./job.js").Job} job @param {number} index @param {number} at */
function rowOf(job, index, at) {
  const attributes = {
    id: `row-${job.id}`,
    class: job.id === current ? "row is-current" : "row",
    role: "row",
    "aria-rowindex": index + 2,
    "aria-selected": String(`${job.id}` === place.job),
    "data-job": job.id,
    style: `translate:0 ${index * ROW_PIXELS}px`,
  };
  return h(
    "div",
    attributes,
    ...COLUMNS.map(({ style, show }) => h("div", { role: "gridcell", class: style }, show(job, at))),
  );
}

function drawRows() {
  const at = now();
  rows.style.height = `${listed.length * ROW_PIXELS}px`;
  const slots = Math.min(listed.length, Math.ceil(grid.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
  const first = Math.max(0, Math.min(Math.floor(grid.scrollTop / ROW_PIXELS) - SPARE_ROWS, listed.length - slots));
  while (rows.children.length < slots) rows.append(h("div"));
  while (rows.children.length > slots) rows.lastChild?.remove();
  shown.length = slots;
  for (let index = first; index < first + slots; index++) {
    const [job, slot] = [listed[index], index % slots];
    const look = [index, Math.floor(at), job.id === current, `${job.id}` === place.job].join();
    if (shown[slot]?.job !== job || shown[slot].look !== look) morph(rows.children[slot], rowOf(job, index, at));
    shown[slot] = { job, look };
  }
  if (document.getElementById(`row-${current}`)) grid.setAttribute("aria-activedescendant", `row-${current}`);
  else grid.removeAttribute("aria-activedescendant");
}

function drawControls() {
  const heads = COLUMNS.map(({ title, style }, index) => {
    const sort = index === wanted.column && (wanted.direction > 0 ? "ascending" : "descending");
    return h(
      "div",
      { role: "columnheader", class: style, "aria-sort": sort },
      h("button", { "data-column": index }, title),
    );
  });
  fill(byId("columns"), heads);
  fill(byId("stages"), choices(STAGES, `${wanted.stage ?? ""}`));
  byId("mine").hidden = !cluster.user;
  byId("mine").setAttribute("aria-pressed", String(wanted.user !== null));
  grid.setAttribute("aria-rowcount", `${listed.length + 1}`);
  const all = counted(jobs.size, "row");
  fill(byId("found"), [jobs.size > 0 && (listed.length < jobs.size ? `${count(listed.length)} of ${all}` : all)]);
  const nothing = jobs.size ? "No job matches." : "No jobs yet. Submit one with sbatch, and it appears here.";
  say(byId("no-jobs"), feed.isLoaded && !listed.length ? nothing : "");
}

const scroll = eachFrame(drawRows);
const draw = eachFrame(() => {
  drawControls();
  drawRows();
});

/** @param {Partial<typeof wanted>} change */
function choose(change) {
  Object.assign(wanted, change);
  if ("column" in change) resort();
  else refilter();
  grid.scrollTop = 0;
  draw();
  drawTimeline();
}

export const toggleMine = () => choose({ user: wanted.user === null ? cluster.user : null });

/**
 * Moves the cursor, and an open panel with it.
 * @param {number} steps
 */
export function moveBy(steps) {
  const from = listed.findIndex((job) => job.id === current);
  const index = Math.max(0, Math.min(from + steps, listed.length - 1));
  if (!listed[index]) return;
  current = listed[index].id;
  const top = index * ROW_PIXELS;
  grid.scrollTop = Math.min(top, Math.max(grid.scrollTop, top + 2 * ROW_PIXELS - grid.clientHeight));
  grid.focus();
  if (place.job) go({ job: `${current}` }, "replaceState");
  draw();
}

function followPlace() {
  if (place.job) current = Number(place.job);
  if (search.value !== place.search) search.value = place.search;
  if (wanted.search !== place.search) choose({ search: place.search });
  draw();
}

grid.style.setProperty("--row", `${ROW_PIXELS}px`);
grid.addEventListener("scroll", scroll, { passive: true });
grid.addEventListener("keydown", (event) => {
  if (event.target !== grid) return;
  const page = Math.floor(grid.clientHeight / ROW_PIXELS) - 1;
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
  if (steps) moveBy(steps);
  else if (event.key === "Enter" && jobs.has(current)) go({ job: `${current}` });
  else return;
  event.preventDefault();
});
search.addEventListener("input", () => go({ search: search.value }, "replaceState"));
search.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  moveBy(-Infinity);
});
byId("mine").addEventListener("click", toggleMine);
onClick(rows, "job", (job) => go({ job }));
onClick(byId("stages"), "choice", (stage) => choose({ stage: stage ? Number(stage) : null }));
onClick(byId("columns"), "column", (text) => {
  const column = Number(text);
  choose({ column, direction: column === wanted.column ? -wanted.direction : 1 });
});
onJobs((changed) => {
  if (changed) merge(changed);
  else resort();
  draw();
});
onCluster(draw);
onMove(followPlace);
new ResizeObserver(scroll).observe(grid);
setInterval(scroll, 1000);
followPlace();
