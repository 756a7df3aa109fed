// Numbers, sizes and times as people read them.

import { clusterTime } from "./clock.js";

export const MINUTE = 60;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const NUMBER_FORMAT = new Intl.NumberFormat();
const TIME_FORMAT = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});
const DAY_FORMAT = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const MEMORY_UNITS = ["MB", "GB", "TB", "PB"];

/** @param {number} number */
export function formatNumber(number) {
  return NUMBER_FORMAT.format(number);
}

/**
 * `1 job`, or `1,200 jobs`.
 * @param {number} count @param {string} noun
 */
export function pluralize(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} part @param {number} whole */
export function formatPercent(part, whole) {
  return `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;
}

/** @param {number} megabytes */
export function formatMemory(megabytes) {
  let amount = megabytes;
  let unit = 0;
  while (amount >= 1024 && unit < MEMORY_UNITS.length - 1) {
    amount /= 1024;
    unit++;
  }
  const decimals = amount < 10 ? 1 : 0;
  return `${Number(amount.toFixed(decimals))} ${MEMORY_UNITS[unit]}`;
}

/**
 * In its largest unit, and the next unless that is zero: `3h 5m`.
 * @param {number} seconds
 */
export function formatDuration(seconds) {
  const total = Math.max(0, Math.floor(seconds));
  const parts = [
    { amount: Math.floor(total / DAY), unit: "d" },
    { amount: Math.floor((total % DAY) / HOUR), unit: "h" },
    { amount: Math.floor((total % HOUR) / MINUTE), unit: "m" },
    { amount: total % MINUTE, unit: "s" },
  ];
  const largest = parts.findIndex(({ amount }) => amount > 0);
  if (largest < 0) return "0s";
  return parts
    .slice(largest, largest + 2)
    .filter(({ amount }) => amount > 0)
    .map(({ amount, unit }) => `${amount}${unit}`)
    .join(" ");
}

/** @param {number} seconds since the epoch */
export function formatTimeOfDay(seconds) {
  return TIME_FORMAT.format(seconds * 1000);
}

/** @param {number} seconds since the epoch */
export function formatDay(seconds) {
  return DAY_FORMAT.format(seconds * 1000);
}

/**
 * The time of day, after the day unless that is today.
 * @param {number} seconds since the epoch
 */
export function formatTime(seconds) {
  const day = formatDay(seconds);
  const timeOfDay = formatTimeOfDay(seconds);
  return day === formatDay(clusterTime()) ? timeOfDay : `${day} ${timeOfDay}`;
}
