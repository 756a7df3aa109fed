// The timeline's horizontal axis: where a time lies, and which times are marked.

import { DAY, HOUR, MINUTE, formatDay, formatTimeOfDay } from "./format.js";

/** @typedef {(typeof SPANS)[number]} Span */

/** The levels of zoom: how far ahead to look, and the seconds between marks. */
export const SPANS = [
  { name: "15m", seconds: 15 * MINUTE, markInterval: 2 * MINUTE },
  { name: "1h", seconds: HOUR, markInterval: 10 * MINUTE },
  { name: "6h", seconds: 6 * HOUR, markInterval: HOUR },
  { name: "1d", seconds: DAY, markInterval: 3 * HOUR },
  { name: "7d", seconds: 7 * DAY, markInterval: DAY },
];

/** The part of the width that lies in the past. */
const PAST_FRACTION = 0.06;
/** A mark further right would have no room for its label. */
const LAST_MARK_PERCENT = 98;
/** A bar that goes on is cut just beyond the edge, so that it shows no end. */
const BEYOND_EDGE_PERCENT = 101;
/** No mark comes closer than this to the one for now. */
const NOW_CLEARANCE_PIXELS = 50;

export class Axis {
  /** @param {Span} span @param {number} now */
  constructor(span, now) {
    this.span = span;
    this.now = now;
  }

  /** The time at the left edge. */
  earliest() {
    return this.now - (this.span.seconds * PAST_FRACTION) / (1 - PAST_FRACTION);
  }

  /**
   * Where a time lies, in percent of the width.
   * @param {number} time
   */
  percentAt(time) {
    return 100 * (PAST_FRACTION + ((1 - PAST_FRACTION) * (time - this.now)) / this.span.seconds);
  }

  /**
   * The style that places an element over that interval, or null if it is out of sight.
   * @param {number} start @param {number} end
   */
  intervalStyle(start, end) {
    const left = Math.max(0, this.percentAt(start));
    const right = Math.min(BEYOND_EDGE_PERCENT, this.percentAt(end));
    if (left >= 100 || right <= 0) return null;
    return `left:${left.toFixed(2)}%;width:${Math.max(0, right - left).toFixed(2)}%`;
  }

  /**
   * The marks at round local times in the future, and then the one for now.
   * @param {number} widthPixels
   */
  marks(widthPixels) {
    const { now } = this;
    const { markInterval } = this.span;
    const zoneOffset = new Date(now * 1000).getTimezoneOffset() * MINUTE;
    const first = Math.ceil((now - zoneOffset) / markInterval) * markInterval + zoneOffset;
    const marks = [];
    for (let time = first; this.percentAt(time) < LAST_MARK_PERCENT; time += markInterval) {
      const percent = this.percentAt(time);
      const pixelsFromNow = ((percent - this.percentAt(now)) / 100) * widthPixels;
      if (pixelsFromNow <= NOW_CLEARANCE_PIXELS) continue;
      const isMidnight = (time - zoneOffset) % DAY === 0;
      const text = isMidnight ? formatDay(time) : formatTimeOfDay(time);
      marks.push({ style: `left:${percent.toFixed(2)}%`, text, isNow: false });
    }
    marks.push({ style: `left:${this.percentAt(now)}%`, text: "now", isNow: true });
    return marks;
  }
}
