// The figures above every view, and whether they are current.

import { cluster, clusterTrouble, onCluster } from "./cluster-feed.js";
import { byId, eachFrame, fill, h, say } from "./dom.js";
import { feed, jobs, onJobs } from "./job-feed.js";
import { count, counted, now, percent, size, span } from "./format.js";
import { RUNNING, WAITING } from "./job.js";
import { meter } from "./widgets.js";

/** @param {string} title @param {string} value @param {string} rest @param {Node | false} picture */
const figure = (title, value, rest, picture = false) =>
  h(
    "div",
    { class: "card figure" },
    h("h3", {}, title),
    h("p", { class: "faint" }, h("b", {}, value), ` ${rest}`),
    picture,
  );

/** @param {string} title @param {"cpus" | "megabytes" | "gpus"} kind @param {(amount: number) => string} show */
function resource(title, kind, show) {
  const [used, all] = [0, 1].map((side) => cluster.nodes.reduce((sum, node) => sum + node[kind][side], 0));
  return all > 0 && figure(title, percent(used, all), `of ${show(all)}`, meter(used, all));
}

function tally() {
  const found = { running: 0, waiting: 0, oldest: Infinity, users: new Set() };
  for (const job of jobs.values()) {
    if (job.stage === RUNNING) {
      found.running += job.count;
      found.users.add(job.user);
    } else if (job.stage === WAITING) {
      found.waiting += job.count;
      found.oldest = Math.min(found.oldest, job.submitted);
    }
  }
  return found;
}

const draw = eachFrame(() => {
  const { running, waiting, oldest, users } = tally();
  const [up, all] = [cluster.nodes.filter((node) => node.takes_jobs).length, cluster.nodes.length];
  fill(byId("summary"), [
    feed.isLoaded && figure("Running", count(running), running ? `for ${counted(users.size, "user")}` : ""),
    feed.isLoaded && figure("Waiting", count(waiting), waiting ? `up to ${span(now() - oldest).split(" ")[0]}` : ""),
    resource("CPUs", "cpus", count),
    resource("Memory", "megabytes", size),
    resource("GPUs", "gpus", count),
    all > 0 && figure("Nodes", count(up), `of ${count(all)} up`, meter(up, all, up < all ? "wait" : "good")),
  ]);
  const trouble = clusterTrouble || feed.trouble;
  say(byId("trouble"), trouble);
  document.body.classList.toggle("is-stale", Boolean(trouble));
  fill(byId("link"), [trouble ? "Offline" : feed.isLive ? "Live" : "Connecting"]);
  byId("link").className = `state ${trouble ? "bad" : feed.isLive ? "good" : "wait"}`;
  fill(byId("cluster-name"), [cluster.name]);
  fill(byId("user"), [cluster.user]);
  document.title = [cluster.name, "Slalom"].filter(Boolean).join(" · ");
});

onJobs(draw);
onCluster(draw);
