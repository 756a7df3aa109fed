// Keeps a copy of the queue: one listing, and then a stream of the jobs that change.
//
// The stream does not tell all. A waiting job's reason, priority and planned start change without
// any change to its record, and an ended job leaves the queue without an event. So the listing is
// fetched again now and then, and the longer that takes, the less often.

import { ENDED, WAITING, jobFromRow } from "./job.js";
import { getJson, messageOf, readEvents } from "./server.js";
import { sleep } from "./timers.js";

/** @import { Job } from "./job.js" */
/** @import { JobRows } from "./types.js" */
/** @typedef {Map<number, Job>} JobsById */
/** @typedef {(changed: JobsById | null) => void} Listener */

/** The least time between listings. After that, any event brings on the next. */
const MIN_LISTING_INTERVAL_MS = 4000;
/** The time between listings while there are no events, but there are waiting or ended jobs. */
const IDLE_LISTING_INTERVAL_MS = 30_000;
/** After a listing, it waits at least this many times as long as that took. */
const LISTING_REST_FACTOR = 50;
/** Changes that come faster than this are shown together. */
const BATCH_INTERVAL_MS = 250;
const OPEN_CHECK_INTERVAL_MS = 10;
const LISTING_CHECK_INTERVAL_MS = 500;
/** The delay before reconnecting, which doubles with each failure. */
const MIN_RECONNECT_DELAY_MS = 250;
const MAX_RECONNECT_DELAY_MS = 5000;
const ROWS_PER_SLICE = 5000;

/** @type {JobsById} */
export let jobs = new Map();
export const feedStatus = { isLoaded: false, isLive: false, error: "" };

/** @type {Listener[]} */
const listeners = [];

/**
 * The listener is given the jobs that changed, or null if any may have.
 * @param {Listener} listener
 */
export function onJobsChange(listener) {
  listeners.push(listener);
}

/** @param {JobsById | null} changed */
function notifyListeners(changed) {
  for (const listener of listeners) listener(changed);
}

/**
 * It works in slices, so that a long queue does not hold up scrolling.
 * @param {JobRows} listing
 */
async function indexById({ now, rows }) {
  /** @type {JobsById} */
  const byId = new Map();
  for (const [index, row] of rows.entries()) {
    const job = jobFromRow(row, now);
    byId.set(job.id, job);
    if ((index + 1) % ROWS_PER_SLICE === 0) await sleep(0);
  }
  return byId;
}

/** One stream of events, and the listings that are fetched while it lasts. */
class Connection {
  #signal;
  #isStreamOpen = false;
  #isBatchScheduled = false;
  /**
   * Changes that the listeners have not heard of yet.
   * @type {JobsById}
   */
  #batch = new Map();
  /**
   * Changes since the last listing was requested. They may be newer than that listing.
   * @type {JobsById}
   */
  #sinceListing = new Map();

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.#signal = signal;
  }

  /** Returns when the stream ends, and throws if a request fails. */
  async run() {
    const stream = readEvents("events", this.#signal, (event) => this.#onEvent(event));
    await Promise.race([stream, this.#listRepeatedly()]);
  }

  /** @param {Partial<JobRows>} event the first, `ready`, has no rows */
  #onEvent({ now = 0, rows = [] }) {
    this.#isStreamOpen = true;
    for (const row of rows) {
      const job = jobFromRow(row, now);
      this.#batch.set(job.id, job);
      this.#sinceListing.set(job.id, job);
    }
    if (!this.#isBatchScheduled) this.#applyBatch();
  }

  #applyBatch() {
    this.#isBatchScheduled = false;
    if (this.#batch.size === 0 || this.#signal.aborted) return;
    this.#isBatchScheduled = true;
    const changed = this.#batch;
    this.#batch = new Map();
    for (const job of changed.values()) jobs.set(job.id, job);
    notifyListeners(changed);
    setTimeout(() => this.#applyBatch(), BATCH_INTERVAL_MS);
  }

  async #listRepeatedly() {
    // The stream opens first, so that no change falls between it and the listing.
    while (!this.#isStreamOpen && !this.#signal.aborted) await sleep(OPEN_CHECK_INTERVAL_MS);
    while (!this.#signal.aborted) {
      const began = performance.now();
      await this.#list();
      await this.#waitUntilListingIsDue(began);
    }
  }

  async #list() {
    this.#sinceListing = new Map();
    const listed = await indexById(await getJson("queue", this.#signal));
    if (this.#signal.aborted) return;
    for (const job of this.#sinceListing.values()) listed.set(job.id, job);
    jobs = listed;
    feedStatus.isLoaded = true;
    feedStatus.isLive = true;
    feedStatus.error = "";
    notifyListeners(null);
  }

  /** @param {number} lastBegan when the last listing was requested */
  async #waitUntilListingIsDue(lastBegan) {
    const elapsedMs = () => performance.now() - lastBegan;
    const mayChangeSilently = [...jobs.values()].some(
      (job) => job.stage === WAITING || job.stage === ENDED,
    );
    await sleep(Math.max(MIN_LISTING_INTERVAL_MS, LISTING_REST_FACTOR * elapsedMs()));
    while (!this.#signal.aborted) {
      if (this.#sinceListing.size > 0) return;
      if (mayChangeSilently && elapsedMs() > IDLE_LISTING_INTERVAL_MS) return;
      await sleep(LISTING_CHECK_INTERVAL_MS);
    }
  }
}

/** @param {AddEventListenerOptions} options */
function visibilityChange(options) {
  return new Promise((resolve) => document.addEventListener("visibilitychange", resolve, options));
}

/**
 * Keeps `jobs` current from now on, and reconnects as needed. A hidden tab holds no connection,
 * since a browser allows only six to one server.
 */
export async function followJobs() {
  let failures = 0;
  while (true) {
    while (document.hidden) await visibilityChange({ once: true });
    const aborter = new AbortController();
    const { signal } = aborter;
    const tabIsHidden = visibilityChange({ signal });
    try {
      await Promise.race([new Connection(signal).run(), tabIsHidden]);
      failures = 0;
    } catch (error) {
      failures = feedStatus.isLive ? 1 : failures + 1;
      feedStatus.isLive = false;
      feedStatus.error = messageOf(error);
      notifyListeners(new Map());
    }
    aborter.abort();
    await sleep(Math.min(MAX_RECONNECT_DELAY_MS, MIN_RECONNECT_DELAY_MS * 2 ** failures));
  }
}
