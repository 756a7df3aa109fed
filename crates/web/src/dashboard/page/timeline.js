// Nodes against time: what runs, what is planned, and what is reserved.
//
// Each node has a track, on which a job is a bar as tall as its CPUs there. Only the tracks in
// sight are drawn.

import { address, hrefWith, onNavigate } from "./address.js";
import { clusterTime } from "./clock.js";
import { cluster, onClusterChange } from "./cluster-feed.js";
import { byId, h, onClick, setChildren } from "./dom.js";
import { formatTime, pluralize } from "./format.js";
import { jobs, onJobsChange } from "./job-feed.js";
import { ENDED, RUNNING } from "./job.js";
import { currentFilter } from "./queue-listing.js";
import { Axis, SPANS } from "./timeline-axis.js";
import { pack } from "./timeline-packing.js";
import { oncePerFrame } from "./timers.js";
import { choiceButtons, userColourStyle } from "./widgets.js";

/** @import { Job } from "./job.js" */
/** @import { Allocation, Bar } from "./timeline-packing.js" */
/** @import { ClusterNode } from "./types.js" */

/**
 * What every track of one drawing needs.
 * @typedef {{ axis: Axis, matchesFilter: (job: Job) => boolean, trackPixels: number }} Drawing
 */

const DEFAULT_SPAN_INDEX = 2;
/** The timeline takes at most this part of the view's height, its header included. */
const MAX_HEIGHT_FRACTION = 0.56;
const HEADER_PIXELS = 72;
const MIN_TRACK_PIXELS = 28;
const MAX_TRACK_PIXELS = 110;
const OVERSCAN_TRACKS = 3;
/** A lower bar has no room for its job's name. */
const MIN_LABELLED_BAR_PIXELS = 11;
/** An ended job is left out if the span is over this many times as long as its run. */
const MAX_SPAN_PER_RUN = 1000;

const scroller = byId("tracks");
const trackRows = byId("track-rows");

let span =
  SPANS.find(({ name }) => name === localStorage.getItem("span")) ?? SPANS[DEFAULT_SPAN_INDEX];
/**
 * A cache. It is dropped after a change, and made again by the next drawing.
 * @type {Map<string, Allocation[]> | null}
 */
let allocationsByNode = null;

/** @param {Axis} axis */
function collectAllocations(axis) {
  /** @type {Map<string, Allocation[]>} */
  const byNode = new Map(cluster.nodes.map((node) => [node.name, []]));
  const earliest = axis.earliest();
  // A shorter run could not be seen, and would only crowd the track.
  const shortestRun = axis.span.seconds / MAX_SPAN_PER_RUN;
  for (const job of jobs.values()) {
    const { start } = job;
    const end = job.end ?? Infinity;
    if (start === null) continue;
    if (job.stage === ENDED && (end < earliest || end - start < shortestRun)) continue;
    for (const [node, cpus] of job.cpusByNode) byNode.get(node)?.push({ job, cpus, start, end });
  }
  return byNode;
}

/**
 * The bar's CSS class, which is also the word in its tooltip.
 * @param {Job} job
 */
function barKind(job) {
  if (job.stage === RUNNING) return "running";
  return job.stage === ENDED ? "ended" : "planned";
}

/** @param {Allocation} allocation */
function tooltip({ job, cpus, start, end }) {
  const until = end === Infinity ? ", with no time limit" : ` to ${formatTime(end)}`;
  return [
    `${job.label} ${job.name}`,
    `${job.user}, ${pluralize(cpus, "CPU")} here`,
    `${barKind(job)} from ${formatTime(start)}${until}`,
  ].join("\n");
}

/** @param {Bar} bar @param {number} nodeCpus @param {Drawing} drawing */
function barElement({ allocation, firstCpu, cpus }, nodeCpus, drawing) {
  const { job, start, end } = allocation;
  const horizontal = drawing.axis.intervalStyle(start, end);
  if (!horizontal) return null;
  const vertical = `top:${(100 * firstCpu) / nodeCpus}%;height:${(100 * cpus) / nodeCpus}%`;
  const dimmed = drawing.matchesFilter(job) ? "" : "is-dim";
  const chosen = `${job.id}` === address.job ? "is-chosen" : "";
  const attributes = {
    class: `bar ${barKind(job)} ${dimmed} ${chosen}`,
    href: hrefWith({ job: `${job.id}` }),
    tabindex: -1,
    title: tooltip(allocation),
    style: `${horizontal};${vertical};${userColourStyle(job.user)}`,
  };
  const hasLabel = (drawing.trackPixels * cpus) / nodeCpus >= MIN_LABELLED_BAR_PIXELS;
  return h("a", attributes, hasLabel && job.name);
}

/** @param {ClusterNode} node @param {Axis} axis */
function reservationElements(node, axis) {
  const elements = [];
  for (const { name, nodes, periods } of cluster.reservations) {
    if (!nodes.includes(node.name)) continue;
    for (const [start, end] of periods) {
      const style = axis.intervalStyle(start, end);
      if (!style) continue;
      const title = `Reservation ${name}\nfrom ${formatTime(start)} to ${formatTime(end)}`;
      elements.push(h("div", { class: "reservation", style, title }, h("span", {}, name)));
    }
  }
  return elements;
}

/** @param {ClusterNode} node @param {number} index @param {Drawing} drawing */
function trackElement(node, index, drawing) {
  const isOut = !node.takes_jobs;
  const linkAttributes = {
    href: hrefWith({ search: `node:${node.name}` }),
    tabindex: -1,
    class: isOut && "bad",
    title: node.name,
  };
  const [, nodeCpus] = node.cpus;
  const bars = pack(allocationsByNode?.get(node.name) ?? [], nodeCpus);
  const lane = h(
    "div",
    { class: isOut ? "lane is-out" : "lane" },
    ...reservationElements(node, drawing.axis),
    ...bars.map((bar) => barElement(bar, nodeCpus, drawing)),
    isOut && h("em", {}, [node.state, node.reason].filter(Boolean).join(": ")),
  );
  const style = `top:${index * drawing.trackPixels}px;height:${drawing.trackPixels}px`;
  return h("div", { class: "track", style }, h("a", linkAttributes, node.name), lane);
}

export const drawTimeline = oncePerFrame(() => {
  if (address.view !== "jobs") return;
  const { nodes } = cluster;
  const heightPixels = MAX_HEIGHT_FRACTION * byId("jobs").clientHeight - HEADER_PIXELS;
  const evenShare = heightPixels / Math.max(1, nodes.length);
  const trackPixels = Math.floor(Math.max(MIN_TRACK_PIXELS, Math.min(evenShare, MAX_TRACK_PIXELS)));
  const first = Math.floor(scroller.scrollTop / trackPixels);
  const count = Math.ceil(heightPixels / trackPixels) + OVERSCAN_TRACKS;

  const axis = new Axis(span, clusterTime());
  const marks = axis.marks(scroller.clientWidth);
  const drawing = { axis, matchesFilter: currentFilter(), trackPixels };
  allocationsByNode ??= collectAllocations(axis);

  const gridLines = marks.map(({ style, isNow }) => h("i", { style, class: isNow && "now" }));
  const tracks = nodes
    .slice(first, first + count)
    .map((node, offset) => trackElement(node, first + offset, drawing));
  trackRows.style.height = `${nodes.length * trackPixels}px`;
  setChildren(trackRows, [h("div", { class: "rules" }, ...gridLines), ...tracks]);

  const labels = marks.map(({ style, text, isNow }) =>
    h("span", { style, class: isNow && "now" }, text),
  );
  setChildren(byId("axis"), [h("div", {}, ...labels)]);

  /** @type {[string, string][]} */
  const spanChoices = SPANS.map(({ name }) => [name, name]);
  setChildren(byId("spans"), choiceButtons(spanChoices, span.name));
});

function invalidate() {
  allocationsByNode = null;
  drawTimeline();
}

/** @param {number} index into SPANS; beyond their ends, the span stays as it is */
function setSpan(index) {
  span = SPANS[index] ?? span;
  localStorage.setItem("span", span.name);
  invalidate();
}

/** @param {number} steps positive for a longer span */
export function zoomBy(steps) {
  setSpan(SPANS.indexOf(span) + steps);
}

onClick(byId("spans"), "choice", (chosen) => {
  setSpan(SPANS.findIndex(({ name }) => name === chosen));
});
scroller.addEventListener("scroll", drawTimeline, { passive: true });
new ResizeObserver(drawTimeline).observe(byId("jobs"));
onJobsChange(invalidate);
onClusterChange(invalidate);
onNavigate(drawTimeline);
