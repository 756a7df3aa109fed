// A job as the page holds it.

/** @typedef {ReturnType<typeof jobOf>} Job */

export const [RUNNING, WAITING, ENDED] = [0, 1, 2];
const HOLDING_NODES = new Set(["RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING"]);

/** @param {import("./types.js").Row} row @param {number} seen the moment that the row describes */
export function jobOf(row, seen) {
  const [id, label, name, user, account, partition, state, reason, nodes, cpus, megabytes, gpus, ...rest] = row;
  const [priority, count, submitted, start, end, limit, elapsed, places] = rest;
  const stage = state === "PENDING" ? WAITING : HOLDING_NODES.has(state) ? RUNNING : ENDED;
  const text = [label, name, user, account, partition, state, reason, nodes].join("\n").toLowerCase();
  return {
    id,
    label,
    name,
    user,
    account,
    partition,
    state,
    reason,
    nodes,
    cpus,
    megabytes,
    gpus,
    priority,
    count,
    submitted,
    start,
    end,
    limit,
    elapsed,
    places,
    stage,
    text,
    seen,
  };
}

/** @param {Job} job @param {number} now */
export const elapsedOf = (job, now) => job.elapsed + (job.state === "RUNNING" ? Math.max(0, now - job.seen) : 0);

/**
 * Words that must all be found in a job. `user:ann` wants just that value, and `-word` its absence.
 * @param {string} search @returns {(job: Job) => boolean}
 */
export function matcher(search) {
  const tests = (search.toLowerCase().match(/\S+/g) ?? [])
    .filter((word) => word !== "-")
    .map((word) => {
      const test = testFor(word.replace(/^-/, ""));
      return word.startsWith("-") ? (/** @type {Job} */ job) => !test(job) : test;
    });
  return (job) => tests.every((test) => test(job));
}

/** @param {string} word @returns {(job: Job) => boolean} */
function testFor(word) {
  const [, field, value] = /^(user|account|partition|state|name|node):(.+)$/.exec(word) ?? [];
  if (!field) return (job) => job.text.includes(word);
  if (field === "node") return (job) => job.places.some(([node]) => node.toLowerCase() === value);
  if (field === "partition") return (job) => job.partition.toLowerCase().split(",").includes(value);
  return (job) => job[/** @type {"user" | "account" | "state" | "name"} */ (field)].toLowerCase() === value;
}
