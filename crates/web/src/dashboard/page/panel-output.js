// The end of the open job's output. It follows the file unless the reader has scrolled back.

import { byId, onClick, setChildren, setMessage } from "./dom.js";
import { getJson, messageOf } from "./server.js";
import { poll } from "./timers.js";
import { choiceButtons } from "./widgets.js";

/** @import { Output } from "./types.js" */

const POLL_INTERVAL_MS = 1500;
/** A reader who is within this distance of the end counts as being there. */
const END_TOLERANCE_PIXELS = 8;
const ANSI_ESCAPE = /\x1b\[[0-?]*[ -/]*[@-~]/g;

const section = byId("output");
const note = byId("output-note");
const textBox = byId("output-text");
const streamButtons = byId("streams");

let jobId = "";
/** `stdout` or `stderr`, or empty if the job has neither. */
let shownStream = "";
/** @type {string[]} */
let streams = [];

/**
 * The text as a terminal would leave it: without colours, and with only the last drawing of a
 * progress bar.
 * @param {string} text
 */
function asInTerminal(text) {
  const lines = text.replace(ANSI_ESCAPE, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

function requestPath() {
  return `job/${encodeURIComponent(jobId)}/file/${shownStream}`;
}

/** @param {Output} output */
function draw({ path, text, is_whole }) {
  const visibleEnd = textBox.scrollTop + textBox.clientHeight;
  const hasScrolledBack = visibleEnd < textBox.scrollHeight - END_TOLERANCE_PIXELS;
  if (hasScrolledBack) return;
  setMessage(note, `${is_whole ? "" : "The end of "}${path}${text ? "" : " is empty."}`);
  setMessage(textBox, asInTerminal(text));
  textBox.scrollTop = textBox.scrollHeight;
}

/** @param {string} message */
function drawOnlyNote(message) {
  setMessage(note, message);
  setMessage(textBox, "");
}

const refresh = poll(POLL_INTERVAL_MS, async () => {
  if (!shownStream) return;
  const path = requestPath();
  // The reader may turn to another job or stream before the answer comes.
  const isStillShown = () => path === requestPath();
  try {
    const output = await getJson(path);
    if (isStillShown()) draw(output);
  } catch (error) {
    if (isStillShown()) drawOnlyNote(messageOf(error));
  }
});

/** @param {string} id @param {string} stream */
function select(id, stream) {
  const hasChanged = id !== jobId || stream !== shownStream;
  jobId = id;
  shownStream = stream;
  section.hidden = !stream;
  streamButtons.hidden = streams.length < 2;
  /** @type {[string, string][]} */
  const options = streams.map((name) => [name, name]);
  setChildren(streamButtons, choiceButtons(options, stream));
  if (!hasChanged) return;
  drawOnlyNote("");
  refresh();
}

/**
 * Shows the first of a job's streams, unless the reader has chosen another of them.
 * @param {string} id @param {string[]} jobStreams
 */
export function showOutput(id, jobStreams) {
  streams = jobStreams;
  const keepsChoice = id === jobId && streams.includes(shownStream);
  select(id, keepsChoice ? shownStream : (streams[0] ?? ""));
}

onClick(streamButtons, "choice", (stream) => select(jobId, stream));
