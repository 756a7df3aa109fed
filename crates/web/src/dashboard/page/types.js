// What the server sends. Times are in seconds since the epoch. Only the type checker reads this file.

/**
 * A job, or the waiting tasks of an array. It travels as a list, in this order.
 * @typedef {[
 *   id: number, label: string, name: string, user: string, account: string, partition: string, state: string,
 *   reason: string, nodes: string, cpus: number, megabytes: number, gpus: number, priority: number, count: number,
 *   submitted: number, start: number | null, end: number | null, limit: number | null, elapsed: number,
 *   places: [node: string, cpus: number][],
 * ]} Row
 * @typedef {{ now: number, rows: Row[] }} Rows
 *
 * @typedef {[used: number, all: number]} Use
 * @typedef {{
 *   name: string, state: string, takes_jobs: boolean, reason: string | null, partitions: string[], features: string[],
 *   cpus: Use, megabytes: Use, gpus: Use, gpu_kinds: string[], jobs: number, load: number | null,
 * }} Node
 * @typedef {{ name: string, nodes: string[], periods: [start: number, end: number][] }} Reservation
 * @typedef {{
 *   name: string, user: string | null, now: number, nodes: Node[], nodes_are_private: boolean,
 *   reservations: Reservation[],
 * }} Cluster
 *
 * @typedef {{
 *   id: string, name: string, state: string, elapsed: number, cpu_seconds: number | null, bytes: number | null,
 * }} Step
 * @typedef {{ cpu_seconds: Use, bytes: Use, advice: string | null }} Efficiency
 * @typedef {{
 *   now: number, row: Row, is_held: boolean, why: string[], facts: [string, string][], steps: Step[],
 *   step_count: number, use: Efficiency | null, streams: string[],
 * }} Detail
 * @typedef {{ path: string, text: string, is_whole: boolean }} Output
 *
 * @typedef {{
 *   account: string, user: string, partition: string, depth: number, shares: number, usage: number,
 *   factor: number | null, billed_seconds: number,
 * }} Share
 *
 * @typedef {{ name: string, state: string, tone: "good" | "wait" | "bad" | "over", detail: string }} Check
 * @typedef {{ name: string, count: number, mean: number, max: number, buckets: number[] }} Timing in microseconds
 * @typedef {{ checks: Check[], timings: Timing[], bounds: number[] }} Health
 */
export {};
