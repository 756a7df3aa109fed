// The table of jobs, with its search box and its filters.
//
// Only the rows in sight exist. Each keeps its element while it stays in sight, so scrolling
// redraws only the rows that come into view.

import { address, navigate, onNavigate, replaceAddress } from "./address.js";
import { clusterTime } from "./clock.js";
import { cluster, onClusterChange } from "./cluster-feed.js";
import { byId, h, onClick, patch, setChildren, setMessage } from "./dom.js";
import { formatNumber, pluralize } from "./format.js";
import { feedStatus, jobs, onJobsChange } from "./job-feed.js";
import { ENDED, RUNNING, WAITING } from "./job.js";
import { COLUMNS } from "./queue-columns.js";
import { criteria, listedJobs, mergeChanges, refilter, resort } from "./queue-listing.js";
import { drawTimeline } from "./timeline.js";
import { oncePerFrame } from "./timers.js";
import { choiceButtons } from "./widgets.js";

/** @import { Job } from "./job.js" */

const ROW_PIXELS = 30;
/** This many rows are drawn beyond each edge of what is visible. */
const OVERSCAN_ROWS = 6;
/** ARIA counts rows from 1, and the header is the first. */
const FIRST_ARIA_ROW_INDEX = 2;
/** The rows show times that run. */
const REDRAW_INTERVAL_MS = 1000;
/** @type {[value: string, text: string][]} */
const STAGE_CHOICES = [
  ["", "All"],
  [`${RUNNING}`, "Running"],
  [`${WAITING}`, "Waiting"],
  [`${ENDED}`, "Ended"],
];

const grid = byId("grid");
const rows = byId("rows");
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** The id of the job that the arrow keys are on. */
let cursorJobId = -1;
/**
 * For each child of `rows`: the job that it shows, and all else that its drawing depends on.
 * @type {{ job: Job, drawnWith: string }[]}
 */
const slots = [];

/** @param {Job} job */
function isOpen(job) {
  return `${job.id}` === address.job;
}

/** @param {Job} job @param {number} index @param {number} now */
function rowElement(job, index, now) {
  const attributes = {
    id: `row-${job.id}`,
    class: job.id === cursorJobId ? "row is-current" : "row",
    role: "row",
    "aria-rowindex": FIRST_ARIA_ROW_INDEX + index,
    "aria-selected": String(isOpen(job)),
    "data-job": job.id,
    style: `translate:0 ${index * ROW_PIXELS}px`,
  };
  const cells = COLUMNS.map(({ cssClass, cell }) =>
    h("div", { role: "gridcell", class: cssClass }, cell(job, now)),
  );
  return h("div", attributes, ...cells);
}

/** @param {number} count */
function resizeSlots(count) {
  while (rows.children.length < count) rows.append(h("div"));
  while (rows.children.length > count) rows.lastChild?.remove();
  slots.length = count;
}

function drawRows() {
  const now = clusterTime();
  rows.style.height = `${listedJobs.length * ROW_PIXELS}px`;
  const visibleCount = Math.ceil(grid.clientHeight / ROW_PIXELS);
  const count = Math.min(listedJobs.length, visibleCount + 2 * OVERSCAN_ROWS);
  const firstVisible = Math.floor(grid.scrollTop / ROW_PIXELS);
  const first = Math.max(0, Math.min(firstVisible - OVERSCAN_ROWS, listedJobs.length - count));
  resizeSlots(count);

  for (let index = first; index < first + count; index++) {
    const job = listedJobs[index];
    const slot = index % count;
    const drawnWith = [index, Math.floor(now), job.id === cursorJobId, isOpen(job)].join();
    if (slots[slot]?.job === job && slots[slot].drawnWith === drawnWith) continue;
    patch(rows.children[slot], rowElement(job, index, now));
    slots[slot] = { job, drawnWith };
  }

  const cursorRow = document.getElementById(`row-${cursorJobId}`);
  if (cursorRow) grid.setAttribute("aria-activedescendant", cursorRow.id);
  else grid.removeAttribute("aria-activedescendant");
}

function columnHeaders() {
  const direction = criteria.sortDirection > 0 ? "ascending" : "descending";
  return COLUMNS.map(({ title, cssClass }, index) => {
    const sort = index === criteria.sortColumn && direction;
    const button = h("button", { "data-column": index }, title);
    return h("div", { role: "columnheader", class: cssClass, "aria-sort": sort }, button);
  });
}

function rowCountText() {
  if (jobs.size === 0) return "";
  const all = pluralize(jobs.size, "row");
  return listedJobs.length < jobs.size ? `${formatNumber(listedJobs.length)} of ${all}` : all;
}

function emptyQueueText() {
  if (!feedStatus.isLoaded || listedJobs.length > 0) return "";
  if (jobs.size > 0) return "No job matches.";
  return "No jobs yet. Submit one with sbatch, and it appears here.";
}

function drawControls() {
  setChildren(byId("columns"), columnHeaders());
  setChildren(byId("stages"), choiceButtons(STAGE_CHOICES, `${criteria.stage ?? ""}`));
  byId("mine").hidden = !cluster.user;
  byId("mine").setAttribute("aria-pressed", String(criteria.user !== null));
  grid.setAttribute("aria-rowcount", `${listedJobs.length + 1}`);
  setChildren(byId("found"), [rowCountText()]);
  setMessage(byId("no-jobs"), emptyQueueText());
}

const redrawRows = oncePerFrame(drawRows);
const redrawAll = oncePerFrame(() => {
  drawControls();
  drawRows();
});

/** @param {Partial<typeof criteria>} change */
function changeCriteria(change) {
  Object.assign(criteria, change);
  if ("sortColumn" in change) resort();
  else refilter();
  grid.scrollTop = 0;
  redrawAll();
  drawTimeline();
}

export function toggleOnlyMine() {
  changeCriteria({ user: criteria.user === null ? cluster.user : null });
}

/**
 * Sorts by that column, or reverses the order if it does so already.
 * @param {number} sortColumn
 */
function sortBy(sortColumn) {
  const sortDirection = sortColumn === criteria.sortColumn ? -criteria.sortDirection : 1;
  changeCriteria({ sortColumn, sortDirection });
}

/**
 * Moves the cursor down, or up if `steps` is negative. An open panel follows it.
 * @param {number} steps
 */
export function moveCursor(steps) {
  if (listedJobs.length === 0) return;
  const from = listedJobs.findIndex((job) => job.id === cursorJobId);
  const to = Math.max(0, Math.min(from + steps, listedJobs.length - 1));
  cursorJobId = listedJobs[to].id;
  scrollIntoView(to);
  grid.focus();
  if (address.job) replaceAddress({ job: `${cursorJobId}` });
  redrawAll();
}

/** @param {number} index */
function scrollIntoView(index) {
  const withRowAtTop = index * ROW_PIXELS;
  // The header takes the height of one more row.
  const withRowAtBottom = withRowAtTop + 2 * ROW_PIXELS - grid.clientHeight;
  grid.scrollTop = Math.min(withRowAtTop, Math.max(grid.scrollTop, withRowAtBottom));
}

function followAddress() {
  if (address.job) cursorJobId = Number(address.job);
  if (searchBox.value !== address.search) searchBox.value = address.search;
  if (criteria.search !== address.search) changeCriteria({ search: address.search });
  redrawAll();
}

/** @param {KeyboardEvent} event */
function onGridKey(event) {
  if (event.target !== grid) return;
  const rowsPerPage = Math.floor(grid.clientHeight / ROW_PIXELS) - 1;
  /** @type {Record<string, number>} */
  const stepsByKey = {
    ArrowDown: 1,
    ArrowUp: -1,
    PageDown: rowsPerPage,
    PageUp: -rowsPerPage,
    End: Infinity,
    Home: -Infinity,
  };
  if (stepsByKey[event.key]) {
    moveCursor(stepsByKey[event.key]);
    event.preventDefault();
  } else if (event.key === "Enter" && jobs.has(cursorJobId)) {
    navigate({ job: `${cursorJobId}` });
    event.preventDefault();
  }
}

/**
 * Down or Enter goes from the search box to the first job.
 * @param {KeyboardEvent} event
 */
function onSearchKey(event) {
  if (event.key !== "ArrowDown" && event.key !== "Enter") return;
  event.preventDefault();
  moveCursor(-Infinity);
}

grid.style.setProperty("--row", `${ROW_PIXELS}px`);
grid.addEventListener("scroll", redrawRows, { passive: true });
grid.addEventListener("keydown", onGridKey);
searchBox.addEventListener("input", () => replaceAddress({ search: searchBox.value }));
searchBox.addEventListener("keydown", onSearchKey);
byId("mine").addEventListener("click", toggleOnlyMine);
onClick(rows, "job", (job) => navigate({ job }));
onClick(byId("columns"), "column", (index) => sortBy(Number(index)));
onClick(byId("stages"), "choice", (stage) => {
  changeCriteria({ stage: stage ? Number(stage) : null });
});

onJobsChange((changed) => {
  if (changed) mergeChanges(changed);
  else resort();
  redrawAll();
});
onClusterChange(redrawAll);
onNavigate(followAddress);
new ResizeObserver(redrawRows).observe(grid);
setInterval(redrawRows, REDRAW_INTERVAL_MS);
followAddress();
