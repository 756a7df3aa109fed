// Numbers and times as people read them, and the cluster's clock.

const COUNT = new Intl.NumberFormat();
const TIME = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

let skew = 0;

/**
 * The browser may be on another machine, whose clock differs.
 * @param {number} seconds
 */
export function setClock(seconds) {
  const found = seconds - Date.now() / 1000;
  if (Math.abs(found - skew) > 3) skew = found;
}

export const now = () => Date.now() / 1000 + skew;

/** @param {number} number */
export const count = (number) => COUNT.format(number);

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} part @param {number} whole */
export const percent = (part, whole) => `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;

/** @param {number} megabytes */
export function size(megabytes) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log2(megabytes) / 10)));
  const number = megabytes / 1024 ** power;
  return `${Number(number.toFixed(number < 10 ? 1 : 0))} ${"MGTP"[power]}B`;
}

/**
 * In its two largest units: `3h 5m`.
 * @param {number} seconds
 */
export function span(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const parts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  const words = parts.map((part, place) => (part ? `${part}${"dhms"[place]}` : ""));
  return first < 0
    ? "0s"
    : words
        .slice(first, first + 2)
        .join(" ")
        .trim();
}

/** @param {number} seconds */
export const time = (seconds) => TIME.format(seconds * 1000);

/** @param {number} seconds */
export const day = (seconds) => DAY.format(seconds * 1000);

/**
 * With its day, unless that is today.
 * @param {number} seconds
 */
export const moment = (seconds) => (day(seconds) === day(now()) ? time(seconds) : `${day(seconds)} ${time(seconds)}`);
