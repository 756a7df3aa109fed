// The queue's search. A job must match every word, in any case.
//
//   train      matches a job that has this text in any of its fields
//   user:ann   matches a job whose field has exactly this value
//   -word      matches a job that the word does not

/** @import { Job } from "./job.js" */
/** @typedef {(job: Job) => boolean} Predicate */

/**
 * The values of each field that a word can name.
 * @type {Record<string, (job: Job) => string[]>}
 */
const FIELDS = {
  user: (job) => [job.user],
  account: (job) => [job.account],
  partition: (job) => job.partition.split(","),
  state: (job) => [job.state],
  name: (job) => [job.name],
  node: (job) => job.cpusByNode.map(([node]) => node),
};

/** @param {string} search @returns {Predicate} */
export function parseSearch(search) {
  /** @type {Predicate[]} */
  const predicates = [];
  for (const word of search.toLowerCase().match(/\S+/g) ?? []) {
    if (!word.startsWith("-")) {
      predicates.push(parseWord(word));
    } else if (word !== "-") {
      const matches = parseWord(word.slice(1));
      predicates.push((job) => !matches(job));
    }
  }
  return (job) => predicates.every((matches) => matches(job));
}

/** @param {string} word in lower case @returns {Predicate} */
function parseWord(word) {
  const [, field = "", wanted] = /^(\w+):(.+)$/.exec(word) ?? [];
  if (!Object.hasOwn(FIELDS, field)) return (job) => job.searchText.includes(word);
  const valuesOf = FIELDS[field];
  return (job) => valuesOf(job).some((value) => value.toLowerCase() === wanted);
}
