// Keeps a copy of the nodes and reservations, by polling and soon after any job changes.

import { setClusterTime } from "./clock.js";
import { onJobsChange } from "./job-feed.js";
import { getJson, messageOf } from "./server.js";
import { poll } from "./timers.js";

const POLL_INTERVAL_MS = 5000;
/** The delay after a job's change. It is longer in a large cluster, whose listing costs more. */
const MIN_REFRESH_DELAY_MS = 300;
const REFRESH_DELAY_PER_NODE_MS = 1;

/** @type {import("./types.js").Cluster} */
export let cluster = {
  name: "",
  user: null,
  now: 0,
  nodes: [],
  nodes_are_private: false,
  reservations: [],
};
/** Why the last request failed, or empty. */
export let clusterError = "";

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function onClusterChange(listener) {
  listeners.push(listener);
}

const refresh = poll(POLL_INTERVAL_MS, async () => {
  try {
    cluster = await getJson("cluster");
    clusterError = "";
    setClusterTime(cluster.now);
  } catch (error) {
    clusterError = messageOf(error);
  }
  for (const listener of listeners) listener();
});

let isRefreshScheduled = false;

onJobsChange(() => {
  if (isRefreshScheduled) return;
  isRefreshScheduled = true;
  const delayMs = MIN_REFRESH_DELAY_MS + REFRESH_DELAY_PER_NODE_MS * cluster.nodes.length;
  setTimeout(async () => {
    await refresh();
    isRefreshScheduled = false;
  }, delayMs);
});
