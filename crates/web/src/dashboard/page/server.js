// Requests to the server, each with the token. One that fails throws an Error for the user to read.

const NO_ANSWER =
  "The dashboard's server does not answer. If it has stopped, run slalom dashboard again.";
const INVALID_LINK = "This link is not valid. Run slalom dashboard for a new one.";
const UNAUTHORIZED = 401;
const DATA_PREFIX = "data:";

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} path @param {RequestInit} options */
export async function send(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token") ?? ""}` };
  let response;
  try {
    response = await fetch(`slalom/dashboard/${path}`, { ...options, headers });
  } catch {
    throw new Error(NO_ANSWER);
  }
  if (response.ok) return response;
  if (response.status === UNAUTHORIZED) throw new Error(INVALID_LINK);
  throw new Error(await describeFailure(response));
}

/**
 * The first of the reply's `errors`, or else the name of its status.
 * @param {Response} response
 */
async function describeFailure(response) {
  const body = await response.json().catch(() => ({}));
  const { error, description } = body.errors?.[0] ?? {};
  const parts = error === description ? [error] : [error, description];
  return parts.filter(Boolean).join(": ") || response.statusText;
}

/** @param {string} path @param {AbortSignal} [signal] */
export async function getJson(path, signal) {
  const response = await send(path, { signal });
  return response.json();
}

/**
 * Reads server-sent events until the stream ends. EventSource will not do, since it cannot send a
 * header.
 * @param {string} path @param {AbortSignal} signal @param {(data: any) => void} onData
 */
export async function readEvents(path, signal, onData) {
  const { body } = await send(path, { signal });
  if (!body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  while (true) {
    const chunk = await reader.read();
    if (chunk.done) return;
    const lines = (unfinishedLine + chunk.value).split("\n");
    unfinishedLine = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith(DATA_PREFIX)) onData(JSON.parse(line.slice(DATA_PREFIX.length)));
    }
  }
}
