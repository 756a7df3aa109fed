// Requests to the server, each with the token.

export class Refusal extends Error {
  /** @param {string} message @param {number} status 0 if nothing answered */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const causeOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} path @param {RequestInit} options */
export async function send(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
  const response = await fetch(`slalom/dashboard/${path}`, { ...options, headers }).catch(() => {
    throw new Refusal("The dashboard's server does not answer. If it has stopped, run slalom dashboard again.", 0);
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Refusal("This link is not valid. Run slalom dashboard for a new one.", 401);
  const first = (await response.json().catch(() => ({}))).errors?.[0] ?? {};
  const cause = [...new Set([first.error, first.description])].filter(Boolean).join(": ");
  throw new Refusal(cause || response.statusText, response.status);
}

/** @param {string} path @param {AbortSignal} [signal] */
export const get = async (path, signal) => (await send(path, { signal })).json();

/**
 * Server-sent events, until the stream ends. EventSource is of no use, since it cannot send a header.
 * @param {string} path @param {AbortSignal} signal @param {(data: any) => void} take
 */
export async function listen(path, signal, take) {
  const reader = (await send(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; (piece = await reader?.read()) && !piece.done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) take(JSON.parse(line.slice(5)));
  }
}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Runs `task` now and at intervals, never twice at once, and not while the tab is hidden. A slow answer lengthens the
 * interval. The result asks for a run as soon as may be.
 * @param {number} milliseconds @param {() => Promise<void>} task
 */
export function repeat(milliseconds, task) {
  let [timer, isRunning, isWanted] = [0, false, false];
  async function run() {
    isWanted = isRunning;
    if (isRunning || document.hidden) return;
    clearTimeout(timer);
    isRunning = true;
    const began = performance.now();
    await task().catch(reportError);
    isRunning = false;
    const took = performance.now() - began;
    timer = setTimeout(run, isWanted ? took : Math.max(milliseconds, 10 * took));
  }
  document.addEventListener("visibilitychange", run);
  queueMicrotask(run);
  return run;
}
