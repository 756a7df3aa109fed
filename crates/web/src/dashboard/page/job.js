// A job as the page holds it.

/** @typedef {ReturnType<typeof jobFromRow>} Job */

// A job's stage, in the order in which the queue sorts them.
export const RUNNING = 0;
export const WAITING = 1;
export const ENDED = 2;

const STATES_THAT_HOLD_NODES = new Set(["RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING"]);

/** @param {string} state @returns {number} */
function stageOf(state) {
  if (state === "PENDING") return WAITING;
  return STATES_THAT_HOLD_NODES.has(state) ? RUNNING : ENDED;
}

/** @param {import("./types.js").JobRow} row @param {number} asOf the time that the row describes */
export function jobFromRow(row, asOf) {
  const [
    id, label, name, user, account, partition, state, reason, nodes, cpus, megabytes, gpus,
    priority, count, submitted, start, end, limit, elapsed, cpusByNode,
  ] = row;
  const stage = stageOf(state);
  const searchedFields = [label, name, user, account, partition, state, reason, nodes];
  const searchText = searchedFields.join("\n").toLowerCase();
  return {
    id, label, name, user, account, partition, state, reason, nodes, cpus, megabytes, gpus,
    priority, count, submitted, start, end, limit, elapsed, cpusByNode,
    stage, searchText, asOf,
  };
}

/**
 * How many seconds the job has run by that time.
 * @param {Job} job @param {number} now
 */
export function elapsedAt(job, now) {
  if (job.state !== "RUNNING") return job.elapsed;
  return job.elapsed + Math.max(0, now - job.asOf);
}

/**
 * Whether it has or had nodes, or is planned on some. An ended job without any never ran.
 * @param {Job} job
 */
export function hasNodes(job) {
  return job.cpusByNode.length > 0;
}
