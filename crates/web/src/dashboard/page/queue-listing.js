// Which jobs the queue lists, and in what order. A change costs one pass, and only a new order or listing a sort.

import { COLUMNS } from "./queue-columns.js";
import { jobs } from "./job-feed.js";
import { matcher } from "./job.js";

/** @import { Job } from "./job.js" */

export const wanted = {
  column: COLUMNS.findIndex((column) => column.title === "State"),
  direction: 1,
  search: "",
  /** @type {number | null} */
  stage: null,
  /** @type {string | null} */
  user: null,
};

/** @type {Job[]} */
let sorted = [];
/** @type {Job[]} */
export let listed = [];

/** @param {Job} one @param {Job} other */
const compare = (one, other) => wanted.direction * (COLUMNS[wanted.column].order(one, other) || one.id - other.id);

/** @returns {(job: Job) => boolean} */
export function filter() {
  const [matches, { stage, user }] = [matcher(wanted.search), wanted];
  return (job) => (stage === null || job.stage === stage) && (user === null || job.user === user) && matches(job);
}

export function refilter() {
  listed = sorted.filter(filter());
}

export function resort() {
  sorted = [...jobs.values()].sort(compare);
  refilter();
}

/** @param {Map<number, Job>} changed */
export function merge(changed) {
  const arrivals = [...changed.values()].sort(compare);
  const merged = [];
  let next = 0;
  for (const job of sorted) {
    if (changed.has(job.id)) continue;
    while (next < arrivals.length && compare(arrivals[next], job) < 0) merged.push(arrivals[next++]);
    merged.push(job);
  }
  sorted = merged.concat(arrivals.slice(next));
  refilter();
}
