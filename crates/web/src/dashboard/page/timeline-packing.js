// Stacks one node's jobs on its track. Each is as tall as its CPUs, and none covers another unless
// they share CPUs.
//
// The CPU numbers here are only rows of the picture, and not the CPUs that the job really has.

/**
 * One job's time on the node.
 * @typedef {{ job: import("./job.js").Job, cpus: number, start: number, end: number }} Allocation
 */

/**
 * A run of neighbouring CPUs of an allocation.
 * @typedef {{ allocation: Allocation, firstCpu: number, cpus: number }} Bar
 */

/** A plan may begin this long before the job ahead of it is due to end. */
const ALLOWED_OVERLAP_SECONDS = 1;

/**
 * A job gets one bar if enough neighbouring CPUs are free, and otherwise several.
 * @param {Allocation[]} allocations @param {number} nodeCpus @returns {Bar[]}
 */
export function pack(allocations, nodeCpus) {
  /**
   * For each CPU, when the jobs that have been packed so far leave it.
   * @type {number[]}
   */
  const freeAt = new Array(Math.max(1, nodeCpus)).fill(-Infinity);
  /** @type {Bar[]} */
  const bars = [];
  for (const allocation of allocations.toSorted(earliestThenLongest)) {
    for (const cpu of chooseCpus(allocation, freeAt)) {
      freeAt[cpu] = Math.max(freeAt[cpu], allocation.end);
      const last = bars.at(-1);
      if (last?.allocation === allocation && last.firstCpu + last.cpus === cpu) last.cpus++;
      else bars.push({ allocation, firstCpu: cpu, cpus: 1 });
    }
  }
  return bars;
}

/** @param {Allocation} left @param {Allocation} right */
function earliestThenLongest(left, right) {
  return left.start - right.start || right.end - left.end || left.job.id - right.job.id;
}

/**
 * The first free run that is long enough, or else the CPUs that are free soonest. They are in
 * ascending order.
 * @param {Allocation} allocation @param {number[]} freeAt
 */
function chooseCpus(allocation, freeAt) {
  const needed = Math.max(1, Math.min(allocation.cpus, freeAt.length));
  const overlapOn = (/** @type {number} */ cpu) =>
    Math.max(0, freeAt[cpu] - allocation.start - ALLOWED_OVERLAP_SECONDS);

  let runStart = 0;
  for (let cpu = 0; cpu < freeAt.length; cpu++) {
    if (overlapOn(cpu) > 0) {
      runStart = cpu + 1;
    } else if (cpu + 1 - runStart === needed) {
      return Array.from({ length: needed }, (_, offset) => runStart + offset);
    }
  }

  const cpus = [...freeAt.keys()];
  cpus.sort((left, right) => overlapOn(left) - overlapOn(right) || left - right);
  return cpus.slice(0, needed).sort((left, right) => left - right);
}
