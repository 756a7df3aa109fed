// What the server sends. Times are in seconds since the epoch, and durations in seconds. Only the
// type checker reads this file.

/**
 * A job, or the waiting tasks of an array. It is sent as a list, in the order of ../queue.rs.
 * @typedef {[
 *   id: number, label: string, name: string, user: string, account: string, partition: string,
 *   state: string, reason: string, nodes: string, cpus: number, megabytes: number, gpus: number,
 *   priority: number, count: number, submitted: number, start: number | null, end: number | null,
 *   limit: number | null, elapsed: number, cpusByNode: [node: string, cpus: number][],
 * ]} JobRow
 * @typedef {{ now: number, rows: JobRow[] }} JobRows
 */

/**
 * From ../cluster.rs.
 * @typedef {[used: number, total: number]} Usage
 * @typedef {{
 *   name: string, state: string, takes_jobs: boolean, reason: string | null,
 *   partitions: string[], features: string[], cpus: Usage, megabytes: Usage, gpus: Usage,
 *   gpu_kinds: string[], jobs: number, load: number | null,
 * }} ClusterNode
 * @typedef {{ name: string, nodes: string[], periods: [start: number, end: number][] }} Reservation
 * @typedef {{
 *   name: string, user: string | null, now: number, nodes: ClusterNode[],
 *   nodes_are_private: boolean, reservations: Reservation[],
 * }} Cluster
 */

/**
 * From ../job.rs, ../job_usage.rs and ../job_output.rs.
 * @typedef {{
 *   id: string, name: string, state: string, elapsed: number, cpu_seconds: number | null,
 *   bytes: number | null,
 * }} Step
 * @typedef {{ cpu_seconds: Usage, bytes: Usage, advice: string | null }} Efficiency
 * @typedef {{
 *   now: number, row: JobRow, is_held: boolean, why: string[], facts: [string, string][],
 *   steps: Step[], step_count: number, use: Efficiency | null, streams: string[],
 * }} JobDetail
 * @typedef {{ path: string, text: string, is_whole: boolean }} Output
 */

/**
 * From ../shares.rs.
 * @typedef {{
 *   account: string, user: string, partition: string, depth: number, shares: number,
 *   usage: number, factor: number | null, billed_seconds: number,
 * }} Share
 */

/**
 * From ../health.rs. Its timings and bounds are in microseconds.
 * @typedef {{
 *   name: string, state: string, tone: "good" | "wait" | "bad" | "over", detail: string,
 * }} Check
 * @typedef {{ name: string, count: number, mean: number, max: number, buckets: number[] }} Timing
 * @typedef {{ checks: Check[], timings: Timing[], bounds: number[] }} Health
 */

export {};
