// Keeps a copy of the nodes and reservations.

import { onJobs } from "./job-feed.js";
import { setClock } from "./format.js";
import { causeOf, get, repeat } from "./server.js";

/** @type {import("./types.js").Cluster} */
export let cluster = { name: "", user: null, now: 0, nodes: [], nodes_are_private: false, reservations: [] };
export let clusterTrouble = "";

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export const onCluster = (listener) => listeners.push(listener);

const refresh = repeat(5000, async () => {
  try {
    cluster = await get("cluster");
    clusterTrouble = "";
    setClock(cluster.now);
  } catch (error) {
    clusterTrouble = causeOf(error);
  }
  for (const listener of listeners) listener();
});

let timer = 0;
onJobs(() => {
  timer ||= setTimeout(() => refresh().finally(() => (timer = 0)), 300 + cluster.nodes.length);
});
