// The end of the open job's output. It follows the file unless the reader has scrolled back.

import { byId, fill, onClick, say } from "./dom.js";
import { choices } from "./widgets.js";
import { causeOf, get, repeat } from "./server.js";

const [section, text] = [byId("output"), byId("output-text")];
let [job, stream] = ["", ""];
/** @type {string[]} */
let streams = [];

/**
 * As a terminal would leave it: without colours, and with the last drawing of a progress bar.
 * @param {string} raw
 */
const plain = (raw) =>
  raw
    .replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");

const path = () => `job/${encodeURIComponent(job)}/file/${stream}`;

const refresh = repeat(1500, async () => {
  if (!stream) return;
  const asked = path();
  /** @type {import("./types.js").Output | string} */
  const found = await get(asked).catch(causeOf);
  if (asked !== path()) return;
  const isAtEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 8;
  if (typeof found === "string") {
    say(byId("output-note"), found);
    say(text, "");
  } else if (isAtEnd) {
    say(byId("output-note"), `${found.is_whole ? "" : "The end of "}${found.path}${found.text ? "" : " is empty."}`);
    say(text, plain(found.text));
    text.scrollTop = text.scrollHeight;
  }
});

/** @param {string} id @param {string[]} offered @param {string} chosen */
export function showOutput(id, offered, chosen = id === job && offered.includes(stream) ? stream : (offered[0] ?? "")) {
  const isNew = id !== job || chosen !== stream;
  [job, stream, streams] = [id, chosen, offered];
  section.hidden = !stream;
  byId("streams").hidden = streams.length < 2;
  fill(
    byId("streams"),
    choices(
      streams.map((name) => [name, name]),
      stream,
    ),
  );
  if (!isNew) return;
  say(text, "");
  say(byId("output-note"), "");
  refresh();
}

onClick(byId("streams"), "choice", (chosen) => showOutput(job, streams, chosen));
