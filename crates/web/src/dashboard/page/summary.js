// The figures above every view, and the top bar's note of whether they are current.

import { clusterTime } from "./clock.js";
import { cluster, clusterError, onClusterChange } from "./cluster-feed.js";
import { byId, h, setChildren, setMessage } from "./dom.js";
import { formatDuration, formatMemory, formatNumber, formatPercent, pluralize } from "./format.js";
import { feedStatus, jobs, onJobsChange } from "./job-feed.js";
import { RUNNING, WAITING } from "./job.js";
import { oncePerFrame } from "./timers.js";
import { meter } from "./widgets.js";

/** @param {string} title @param {string} value @param {string} note @param {Node} [picture] */
function figure(title, value, note, picture) {
  const text = h("p", { class: "faint" }, h("b", {}, value), ` ${note}`);
  return h("div", { class: "card figure" }, h("h3", {}, title), text, picture);
}

function jobFigures() {
  if (!feedStatus.isLoaded) return [];
  let running = 0;
  let waiting = 0;
  let earliestSubmission = Infinity;
  const runningUsers = new Set();
  for (const job of jobs.values()) {
    if (job.stage === RUNNING) {
      running += job.count;
      runningUsers.add(job.user);
    } else if (job.stage === WAITING) {
      waiting += job.count;
      earliestSubmission = Math.min(earliestSubmission, job.submitted);
    }
  }
  const runningNote = running ? `for ${pluralize(runningUsers.size, "user")}` : "";
  const waitingNote = waiting ? `up to ${roughDuration(clusterTime() - earliestSubmission)}` : "";
  return [
    figure("Running", formatNumber(running), runningNote),
    figure("Waiting", formatNumber(waiting), waitingNote),
  ];
}

/**
 * In its largest unit only.
 * @param {number} seconds
 */
function roughDuration(seconds) {
  return formatDuration(seconds).split(" ")[0];
}

/**
 * @param {string} title
 * @param {"cpus" | "megabytes" | "gpus"} resource
 * @param {(amount: number) => string} format
 */
function resourceFigure(title, resource, format) {
  let used = 0;
  let total = 0;
  for (const node of cluster.nodes) {
    const [usedOnNode, totalOnNode] = node[resource];
    used += usedOnNode;
    total += totalOnNode;
  }
  if (total === 0) return null;
  return figure(title, formatPercent(used, total), `of ${format(total)}`, meter(used, total));
}

function nodesFigure() {
  const total = cluster.nodes.length;
  if (total === 0) return null;
  const up = cluster.nodes.filter((node) => node.takes_jobs).length;
  const picture = meter(up, total, up < total ? "wait" : "good");
  return figure("Nodes", formatNumber(up), `of ${formatNumber(total)} up`, picture);
}

/** @param {string} error */
function connectionState(error) {
  if (error) return { text: "Offline", tone: "bad" };
  if (feedStatus.isLive) return { text: "Live", tone: "good" };
  return { text: "Connecting", tone: "wait" };
}

function drawTopBar() {
  const error = clusterError || feedStatus.error;
  setMessage(byId("trouble"), error);
  document.body.classList.toggle("is-stale", Boolean(error));
  const { text, tone } = connectionState(error);
  setChildren(byId("link"), [text]);
  byId("link").className = `state ${tone}`;
  setChildren(byId("cluster-name"), [cluster.name]);
  setChildren(byId("user"), [cluster.user]);
  document.title = cluster.name ? `${cluster.name} · Slalom` : "Slalom";
}

const draw = oncePerFrame(() => {
  setChildren(byId("summary"), [
    ...jobFigures(),
    resourceFigure("CPUs", "cpus", formatNumber),
    resourceFigure("Memory", "megabytes", formatMemory),
    resourceFigure("GPUs", "gpus", formatNumber),
    nodesFigure(),
  ]);
  drawTopBar();
});

onJobsChange(draw);
onClusterChange(draw);
