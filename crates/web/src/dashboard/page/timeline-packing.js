// Stacks one node's jobs so that each is as tall as its CPUs, and none covers another unless they share them.

/** @typedef {{ job: import("./job.js").Job, cpus: number, start: number, end: number }} Stay */
/** @typedef {{ stay: Stay, first: number, cpus: number }} Strip */

/**
 * A job is one strip where enough neighbouring places are free, and otherwise several.
 * @param {Stay[]} stays @param {number} cpus @returns {Strip[]}
 */
export function pack(stays, cpus) {
  const freeAt = new Array(Math.max(1, cpus)).fill(-Infinity);
  return stays
    .toSorted((one, other) => one.start - other.start || other.end - one.end || one.job.id - other.job.id)
    .flatMap((stay) => {
      const places = placesFor(stay, freeAt);
      /** @type {Strip[]} */
      const strips = [];
      for (const place of places) {
        freeAt[place] = Math.max(freeAt[place], stay.end);
        const last = strips.at(-1);
        if (last && last.first + last.cpus === place) last.cpus++;
        else strips.push({ stay, first: place, cpus: 1 });
      }
      return strips;
    });
}

/** @param {Stay} stay @param {number[]} freeAt */
function placesFor(stay, freeAt) {
  const needed = Math.max(1, Math.min(stay.cpus, freeAt.length));
  // A plan may begin a moment before the job ahead of it is due to end.
  const lateness = (/** @type {number} */ place) => Math.max(0, freeAt[place] - stay.start - 1);
  for (let place = 0, run = 0; place < freeAt.length; place++) {
    run = lateness(place) ? 0 : run + 1;
    if (run === needed) return Array.from({ length: needed }, (_, offset) => place - needed + 1 + offset);
  }
  const soonest = [...freeAt.keys()].sort((one, other) => lateness(one) - lateness(other) || one - other);
  return soonest.slice(0, needed).sort((one, other) => one - other);
}
