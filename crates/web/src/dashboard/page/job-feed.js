// Keeps a copy of the queue: one listing, then a stream of the jobs that change.
//
// A waiting job's reason, priority and planned start drift without any change to its record, and ended jobs leave in
// silence. So the listing is fetched again now and then, the more seldom the longer it takes.

import { ENDED, WAITING, jobOf } from "./job.js";
import { causeOf, get, listen, pause } from "./server.js";

/** @import { Job } from "./job.js" */
/** @import { Rows } from "./types.js" */

const LISTING_AFTER_CHANGE_MILLISECONDS = 4000;
const LISTING_AT_REST_MILLISECONDS = 30_000;
/** Listings take at most one part in this many of the time. */
const LISTING_THRIFT = 50;
/** Changes that come faster than this are shown together. */
const GATHER_MILLISECONDS = 250;
const ROWS_AT_ONCE = 5000;

/** @type {Map<number, Job>} */
export let jobs = new Map();
export const feed = { isLoaded: false, isLive: false, trouble: "" };

/** @type {((changed: Map<number, Job> | null) => void)[]} */
const listeners = [];

/**
 * `changed` is null when any job may have.
 * @param {(typeof listeners)[0]} listener
 */
export const onJobs = (listener) => listeners.push(listener);

/** @param {Map<number, Job> | null} changed */
const tell = (changed) => listeners.forEach((listener) => listener(changed));

/**
 * In slices, so that a long queue does not hold up scrolling.
 * @param {Rows} listing
 */
async function index({ now, rows }) {
  /** @type {Map<number, Job>} */
  const all = new Map();
  for (const [place, row] of rows.entries()) {
    all.set(row[0], jobOf(row, now));
    if (place % ROWS_AT_ONCE === ROWS_AT_ONCE - 1) await pause(0);
  }
  return all;
}

/**
 * One connection's worth. It ends when the stream does, or with a failure.
 * @param {AbortSignal} signal
 */
async function follow(signal) {
  /** @type {Map<number, Job>} */
  let gathered = new Map();
  /** What the stream has said since the last listing was asked for, which that listing may be older than. */
  let since = new Map(gathered);
  let [isOpen, isGathering] = [false, false];

  function flush() {
    isGathering = gathered.size > 0 && !signal.aborted;
    if (!isGathering) return;
    const changed = gathered;
    gathered = new Map();
    for (const job of changed.values()) jobs.set(job.id, job);
    tell(changed);
    setTimeout(flush, GATHER_MILLISECONDS);
  }

  const stream = listen("events", signal, (/** @type {Partial<Rows>} */ { now = 0, rows = [] }) => {
    isOpen = true;
    for (const job of rows.map((row) => jobOf(row, now))) for (const map of [gathered, since]) map.set(job.id, job);
    if (!isGathering) flush();
  });

  async function list() {
    while (!isOpen && !signal.aborted) await pause(10);
    while (!signal.aborted) {
      const began = performance.now();
      since = new Map();
      const listed = await index(await get("queue", signal));
      if (signal.aborted) return;
      for (const job of since.values()) listed.set(job.id, job);
      jobs = listed;
      Object.assign(feed, { isLoaded: true, isLive: true, trouble: "" });
      tell(null);
      const mayDrift = [...jobs.values()].some((job) => job.stage === WAITING || job.stage === ENDED);
      await pause(Math.max(LISTING_AFTER_CHANGE_MILLISECONDS, LISTING_THRIFT * (performance.now() - began)));
      const isDue = () => since.size > 0 || (mayDrift && performance.now() - began > LISTING_AT_REST_MILLISECONDS);
      while (!isDue() && !signal.aborted) await pause(500);
    }
  }

  await Promise.race([stream, list()]);
}

/** A hidden tab holds no connection, since a browser allows only six to one server. */
export async function start() {
  for (let failures = 0; ;) {
    while (document.hidden)
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const connection = new AbortController();
    const hidden = new Promise((wake) =>
      document.addEventListener("visibilitychange", wake, { signal: connection.signal }),
    );
    try {
      await Promise.race([follow(connection.signal), hidden]);
      failures = 0;
    } catch (error) {
      failures = feed.isLive ? 1 : failures + 1;
      Object.assign(feed, { isLive: false, trouble: causeOf(error) });
      tell(new Map());
    }
    connection.abort();
    await pause(Math.min(5000, 250 * 2 ** failures));
  }
}
