// The cluster's time. The browser may be on another machine, whose clock differs.

/** A smaller change is taken for the delay of a reply, and ignored. */
const TOLERANCE_SECONDS = 3;

let skewSeconds = 0;

/** @param {number} seconds since the epoch, as the server has just said */
export function setClusterTime(seconds) {
  const measuredSkew = seconds - Date.now() / 1000;
  if (Math.abs(measuredSkew - skewSeconds) > TOLERANCE_SECONDS) skewSeconds = measuredSkew;
}

/** In seconds since the epoch. */
export function clusterTime() {
  return Date.now() / 1000 + skewSeconds;
}
