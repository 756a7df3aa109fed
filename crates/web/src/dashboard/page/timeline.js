// Nodes against time: what runs, what is planned, and what is reserved. Only the nodes in sight are drawn.

import { cluster, onCluster } from "./cluster-feed.js";
import { byId, eachFrame, fill, h, onClick } from "./dom.js";
import { jobs, onJobs } from "./job-feed.js";
import { counted, day, moment, now, time } from "./format.js";
import { ENDED, RUNNING } from "./job.js";
import { pack } from "./timeline-packing.js";
import { choices, hueOf } from "./widgets.js";
import { link, onMove, place } from "./address.js";
import { filter } from "./queue-listing.js";

/** @import { Stay, Strip } from "./timeline-packing.js" */

/** How far ahead to look, and the seconds between marks on the axis. */
const SPANS = [
  { name: "15m", seconds: 900, mark: 120 },
  { name: "1h", seconds: 3600, mark: 600 },
  { name: "6h", seconds: 6 * 3600, mark: 3600 },
  { name: "1d", seconds: 86400, mark: 3 * 3600 },
  { name: "7d", seconds: 7 * 86400, mark: 86400 },
];
/** The part of the width that lies in the past. */
const PAST = 0.06;
const LABEL_PIXELS = 11;
/** No mark comes closer than this to the one for now. */
const NOW_PIXELS = 50;

const [tracks, trackRows] = [byId("tracks"), byId("track-rows")];
let span = SPANS.find(({ name }) => name === localStorage.getItem("span")) ?? SPANS[2];
/**
 * By node. It is made again when first needed after a change.
 * @type {Map<string, Stay[]> | null}
 */
let stays = null;

function findStays() {
  /** @type {Map<string, Stay[]>} */
  const found = new Map(cluster.nodes.map((node) => [node.name, []]));
  const oldest = now() - (span.seconds * PAST) / (1 - PAST);
  for (const job of jobs.values()) {
    const [start, end] = [job.start, job.end ?? Infinity];
    // What ran too briefly to be seen would only crowd the lane.
    if (start === null || (job.stage === ENDED && (end < oldest || end - start < span.seconds / 1000))) continue;
    for (const [node, cpus] of job.places) found.get(node)?.push({ job, cpus, start, end });
  }
  return found;
}

/**
 * Where moments lie, in hundredths of the width.
 * @param {number} at
 */
function scale(at) {
  const x = (/** @type {number} */ when) => 100 * (PAST + ((1 - PAST) * (when - at)) / span.seconds);
  /** False for what is out of sight. @param {number} start @param {number} end */
  const stretch = (start, end) => {
    const [left, right] = [Math.max(0, x(start)), Math.min(101, x(end))];
    return left < 100 && right > 0 && `left:${left.toFixed(2)}%;width:${Math.max(0, right - left).toFixed(2)}%`;
  };
  const offset = new Date(at * 1000).getTimezoneOffset() * 60;
  const marks = [];
  for (let mark = Math.ceil((at - offset) / span.mark) * span.mark + offset; x(mark) < 98; mark += span.mark) {
    const isMidnight = (mark - offset) % 86400 === 0;
    if (((x(mark) - x(at)) / 100) * tracks.clientWidth > NOW_PIXELS)
      marks.push({ style: `left:${x(mark).toFixed(2)}%`, text: isMidnight ? day(mark) : time(mark) });
  }
  return { stretch, marks: [...marks, { style: `left:${x(at)}%`, text: "now" }] };
}

/**
 * @typedef {(start: number, end: number) => string | false} Stretch
 * @typedef {{ stretch: Stretch, matches: ReturnType<typeof filter>, pixels: number }} Look
 */

/** @param {Strip} strip @param {number} all the node's CPUs @param {Look} look */
function bar({ stay: { job, start, end, cpus: held }, first, cpus }, all, { stretch, matches, pixels }) {
  const across = stretch(start, end);
  if (!across) return false;
  const kind = job.stage === RUNNING ? "running" : job.stage === ENDED ? "ended" : "planned";
  const until = end === Infinity ? ", with no time limit" : ` to ${moment(end)}`;
  const attributes = {
    class: `bar ${kind} ${matches(job) ? "" : "is-dim"} ${`${job.id}` === place.job ? "is-chosen" : ""}`,
    href: link({ job: `${job.id}` }),
    tabindex: -1,
    title: `${job.label} ${job.name}\n${job.user}, ${counted(held, "CPU")} here\n${kind} from ${moment(start)}${until}`,
    style: `${across};top:${(100 * first) / all}%;height:${(100 * cpus) / all}%;${hueOf(job.user)}`,
  };
  return h("a", attributes, (pixels * cpus) / all >= LABEL_PIXELS && job.name);
}

/** @param {import("./types.js").Node} node @param {number} index @param {Look} look */
function track(node, index, look) {
  const fences = cluster.reservations
    .filter((reservation) => reservation.nodes.includes(node.name))
    .flatMap(({ name, periods }) =>
      periods.map(([start, end]) => {
        const style = look.stretch(start, end);
        const title = `Reservation ${name}\nfrom ${moment(start)} to ${moment(end)}`;
        return style && h("div", { class: "fence", style, title }, h("span", {}, name));
      }),
    );
  const bars = pack(stays?.get(node.name) ?? [], node.cpus[1]).map((strip) => bar(strip, node.cpus[1], look));
  const cause = !node.takes_jobs && h("em", {}, [node.state, node.reason].filter(Boolean).join(": "));
  const name = {
    href: link({ search: `node:${node.name}` }),
    tabindex: -1,
    class: !node.takes_jobs && "bad",
    title: node.name,
  };
  return h(
    "div",
    { class: "track", style: `top:${index * look.pixels}px;height:${look.pixels}px` },
    h("a", name, node.name),
    h("div", { class: node.takes_jobs ? "lane" : "lane is-out" }, ...fences, ...bars, cause),
  );
}

export const drawTimeline = eachFrame(() => {
  if (place.view !== "jobs") return;
  const { nodes } = cluster;
  const room = 0.56 * byId("jobs").clientHeight - 72;
  const pixels = Math.floor(Math.max(28, Math.min(room / Math.max(1, nodes.length), 110)));
  const first = Math.floor(tracks.scrollTop / pixels);
  const { stretch, marks } = scale(now());
  const look = { stretch, matches: filter(), pixels };
  stays ??= findStays();
  trackRows.style.height = `${nodes.length * pixels}px`;
  const inSight = nodes.slice(first, first + Math.ceil(room / pixels) + 3);
  const rules = marks.map(({ style, text }) => h("i", { style, class: text === "now" && "now" }));
  fill(trackRows, [
    h("div", { class: "rules" }, ...rules),
    ...inSight.map((node, offset) => track(node, first + offset, look)),
  ]);
  const labels = marks.map(({ style, text }) => h("span", { style, class: text === "now" && "now" }, text));
  fill(byId("axis"), [h("div", {}, ...labels)]);
  fill(
    byId("spans"),
    choices(
      SPANS.map(({ name }) => [name, name]),
      span.name,
    ),
  );
});

function renew() {
  stays = null;
  drawTimeline();
}

/** @param {number} steps */
export function zoom(steps) {
  span = SPANS[SPANS.indexOf(span) + steps] ?? span;
  localStorage.setItem("span", span.name);
  renew();
}

onClick(byId("spans"), "choice", (chosen) =>
  zoom(SPANS.findIndex(({ name }) => name === chosen) - SPANS.indexOf(span)),
);
tracks.addEventListener("scroll", drawTimeline, { passive: true });
new ResizeObserver(drawTimeline).observe(byId("jobs"));
onJobs(renew);
onCluster(renew);
onMove(drawTimeline);
