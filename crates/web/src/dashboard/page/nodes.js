// The Nodes view: a card for each node, with what its jobs hold of it.

import { address, hrefWith, onNavigate } from "./address.js";
import { cluster, onClusterChange } from "./cluster-feed.js";
import { byId, h, setChildren } from "./dom.js";
import { formatMemory, formatNumber, pluralize } from "./format.js";
import { oncePerFrame } from "./timers.js";
import { badge, labelledMeter, meter } from "./widgets.js";

/** @import { ClusterNode, Usage } from "./types.js" */

const MAX_CARDS = 500;
/** Up to this many GPUs are drawn one by one. */
const MAX_PIPS = 16;

const searchBox = /** @type {HTMLInputElement} */ (byId("node-search"));

/** @param {string} label @param {Usage} usage @param {(amount: number) => string} format */
function resourceMeter(label, [used, total], format) {
  return labelledMeter(label, `${format(used)} of ${format(total)}`, meter(used, total));
}

/** @param {ClusterNode} node */
function gpuMeter(node) {
  const [used, total] = node.gpus;
  if (total === 0) return null;
  const label = ["GPUs", ...node.gpu_kinds].join(" · ");
  const picture = total <= MAX_PIPS ? pips(used, total) : meter(used, total);
  return labelledMeter(label, `${used} of ${total}`, picture);
}

/**
 * A small meter for each device, which is either full or empty.
 * @param {number} used @param {number} total
 */
function pips(used, total) {
  const row = h("div", { class: "pips" });
  for (let index = 0; index < total; index++) row.append(meter(index < used ? 1 : 0, 1));
  return row;
}

/** @param {ClusterNode} node */
function toneOfNode(node) {
  if (!node.takes_jobs) return "bad";
  return node.jobs > 0 ? "good" : "over";
}

/**
 * It links to the node's jobs.
 * @param {ClusterNode} node
 */
function card(node) {
  const notes = [pluralize(node.jobs, "job")];
  if (node.load !== null) notes.push(`load ${node.load.toFixed(1)}`);
  if (node.partitions.length > 0) notes.push(node.partitions.join(", "));
  const content = [
    h("header", {}, h("b", {}, node.name), badge(node.state, toneOfNode(node))),
    resourceMeter("CPUs", node.cpus, formatNumber),
    resourceMeter("Memory", node.megabytes, formatMemory),
    gpuMeter(node),
    h("p", { class: "faint" }, notes.join(" · ")),
    node.reason && h("p", { class: "cause" }, node.reason),
  ];
  const href = hrefWith({ view: "jobs", search: `node:${node.name}` });
  return h("a", { class: "card node", href }, ...content);
}

/** The nodes that have every word of the search. */
function matchingNodes() {
  const words = searchBox.value.toLowerCase().split(/\s+/);
  return cluster.nodes.filter(({ name, state, reason, partitions, features, gpu_kinds }) => {
    const text = [name, state, reason, partitions, features, gpu_kinds].join().toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** @param {number} count */
function countText(count) {
  if (cluster.nodes_are_private) return "This site keeps its nodes private";
  const text = pluralize(count, "node");
  return count > MAX_CARDS ? `the first ${MAX_CARDS} of ${text}` : text;
}

const draw = oncePerFrame(() => {
  if (address.view !== "nodes") return;
  const nodes = matchingNodes();
  setChildren(byId("nodes-found"), [countText(nodes.length)]);
  setChildren(byId("node-cards"), nodes.slice(0, MAX_CARDS).map(card));
});

searchBox.addEventListener("input", draw);
onClusterChange(draw);
onNavigate(draw);
