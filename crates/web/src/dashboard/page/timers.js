// When work runs: after a delay, at intervals, or before the next frame.

/** A poll waits at least this many times as long as its last run took. */
const POLL_REST_FACTOR = 10;

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Runs `task` now and at intervals, never twice at once, and not while the tab is hidden. A slow
 * run lengthens the interval. Calling the returned function asks for a run as soon as possible.
 * @param {number} intervalMs @param {() => Promise<void>} task
 */
export function poll(intervalMs, task) {
  let timer = 0;
  let isRunning = false;
  let wasCalledMeanwhile = false;

  async function run() {
    wasCalledMeanwhile = isRunning;
    if (isRunning || document.hidden) return;
    clearTimeout(timer);
    isRunning = true;
    const began = performance.now();
    await task().catch(reportError);
    isRunning = false;
    const tookMs = performance.now() - began;
    const restMs = wasCalledMeanwhile ? tookMs : Math.max(intervalMs, POLL_REST_FACTOR * tookMs);
    timer = setTimeout(run, restMs);
  }

  document.addEventListener("visibilitychange", run);
  queueMicrotask(run);
  return run;
}

/**
 * However often the returned function is called, `draw` runs once, before the next frame.
 * @param {() => void} draw
 */
export function oncePerFrame(draw) {
  let isRequested = false;
  return () => {
    if (isRequested) return;
    isRequested = true;
    requestAnimationFrame(() => {
      isRequested = false;
      draw();
    });
  };
}
