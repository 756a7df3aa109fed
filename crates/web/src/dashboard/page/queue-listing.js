// Which jobs the queue lists, and in what order.
//
// A change to some jobs is merged in one pass. Only a new order or a new listing costs a sort.

import { jobs } from "./job-feed.js";
import { COLUMNS } from "./queue-columns.js";
import { parseSearch } from "./search.js";

/** @import { Job } from "./job.js" */

/** What the user has chosen. After a change, call `resort` or `refilter`. */
export const criteria = {
  sortColumn: COLUMNS.findIndex((column) => column.title === "State"),
  /** 1 for ascending, and -1 for descending. */
  sortDirection: 1,
  search: "",
  /** @type {number | null} */
  stage: null,
  /** @type {string | null} */
  user: null,
};

/** @type {Job[]} */
let sortedJobs = [];
/**
 * Those of `sortedJobs` that match the criteria.
 * @type {Job[]}
 */
export let listedJobs = [];

/** @param {Job} left @param {Job} right */
function compare(left, right) {
  const order = COLUMNS[criteria.sortColumn].compare(left, right) || left.id - right.id;
  return criteria.sortDirection * order;
}

/** @returns {(job: Job) => boolean} whether a job matches the criteria as they are now */
export function currentFilter() {
  const { stage, user } = criteria;
  const matchesSearch = parseSearch(criteria.search);
  return (job) =>
    (stage === null || job.stage === stage) &&
    (user === null || job.user === user) &&
    matchesSearch(job);
}

export function refilter() {
  listedJobs = sortedJobs.filter(currentFilter());
}

export function resort() {
  sortedJobs = [...jobs.values()].sort(compare);
  refilter();
}

/** @param {Map<number, Job>} changed */
export function mergeChanges(changed) {
  const arrivals = [...changed.values()].sort(compare);
  const merged = [];
  let next = 0;
  for (const job of sortedJobs) {
    if (changed.has(job.id)) continue;
    while (next < arrivals.length && compare(arrivals[next], job) < 0) {
      merged.push(arrivals[next]);
      next++;
    }
    merged.push(job);
  }
  sortedJobs = merged.concat(arrivals.slice(next));
  refilter();
}
