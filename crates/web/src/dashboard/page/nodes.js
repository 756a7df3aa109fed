// A card for each node, with what its jobs hold of it.

import { cluster, onCluster } from "./cluster-feed.js";
import { byId, eachFrame, fill, h } from "./dom.js";
import { count, counted, size } from "./format.js";
import { badge, meter, usage } from "./widgets.js";
import { link, onMove, place } from "./address.js";

/** @import { Node } from "./types.js" */

const MOST_CARDS = 500;
const MOST_PIPS = 16;

const search = /** @type {HTMLInputElement} */ (byId("node-search"));

/** @param {Node} node */
function gpus({ gpus: [used, all], gpu_kinds }) {
  const pips = () =>
    h("div", { class: "pips" }, ...Array.from({ length: all }, (_, index) => meter(Number(index < used), 1)));
  return usage(["GPUs", ...gpu_kinds].join(" · "), `${used} of ${all}`, all <= MOST_PIPS ? pips() : meter(used, all));
}

/** @param {Node} node */
function card(node) {
  const { cpus, megabytes } = node;
  const tone = !node.takes_jobs ? "bad" : node.jobs ? "good" : "over";
  const notes = [
    counted(node.jobs, "job"),
    node.load !== null && `load ${node.load.toFixed(1)}`,
    node.partitions.join(", "),
  ];
  return h(
    "a",
    { class: "card node", href: link({ view: "jobs", search: `node:${node.name}` }) },
    h("header", {}, h("b", {}, node.name), badge(node.state, tone)),
    usage("CPUs", `${count(cpus[0])} of ${count(cpus[1])}`, meter(...cpus)),
    usage("Memory", `${size(megabytes[0])} of ${size(megabytes[1])}`, meter(...megabytes)),
    node.gpus[1] > 0 && gpus(node),
    h("p", { class: "faint" }, notes.filter(Boolean).join(" · ")),
    node.reason && h("p", { class: "cause" }, node.reason),
  );
}

const draw = eachFrame(() => {
  if (place.view !== "nodes") return;
  const words = search.value.toLowerCase().split(/\s+/);
  const found = cluster.nodes.filter((node) => {
    const text = [node.name, node.state, node.reason, node.partitions, node.features, node.gpu_kinds]
      .join()
      .toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const shown = found.length > MOST_CARDS ? `the first ${MOST_CARDS} of ` : "";
  const tally = cluster.nodes_are_private ? "This site keeps its nodes private" : shown + counted(found.length, "node");
  fill(byId("nodes-found"), [tally]);
  fill(byId("node-cards"), found.slice(0, MOST_CARDS).map(card));
});

search.addEventListener("input", draw);
onCluster(draw);
onMove(draw);
