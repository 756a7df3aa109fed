// The panel for the job that the address names, with its buttons to hold, release and cancel.

import { address, navigate, onNavigate } from "./address.js";
import { byId, h, setChildren, setMessage } from "./dom.js";
import { pluralize } from "./format.js";
import { jobs, onJobsChange } from "./job-feed.js";
import { ENDED, WAITING, jobFromRow } from "./job.js";
import { showOutput } from "./panel-output.js";
import { factsSection, statusSections } from "./panel-sections.js";
import { getJson, messageOf, send } from "./server.js";
import { poll } from "./timers.js";
import { badge, faint } from "./widgets.js";

/** @import { Job } from "./job.js" */
/** @import { JobDetail } from "./types.js" */

const POLL_INTERVAL_MS = 2000;

const panel = byId("job");
const actionError = byId("job-trouble");
const cancelDialog = /** @type {HTMLDialogElement} */ (byId("confirm"));

/** Empty while the panel is closed. */
let openId = "";
/** @type {Job | undefined} */
let openJob;
/** The job that the dialog asks about. The panel may show another by the time of the answer. */
let idToCancel = "";

/** @param {JobDetail} [detail] until it has been fetched, only the queue's row is shown */
function draw(detail) {
  const focused = document.activeElement;
  const job = openJob;
  setChildren(byId("job-name"), [job?.name, " ", faint(job?.label ?? openId)]);
  setChildren(byId("job-state"), [job && badge(job.state)]);

  const isWaiting = job?.stage === WAITING;
  byId("hold").hidden = !(detail && isWaiting && !detail.is_held);
  byId("release").hidden = !(detail && isWaiting && detail.is_held);
  byId("cancel").hidden = !detail || job?.stage === ENDED;

  setChildren(byId("job-parts"), job && detail ? statusSections(job, detail) : []);
  setChildren(byId("job-facts"), job && detail ? [factsSection(job, detail)] : []);
  showOutput(openId, detail?.streams ?? []);

  // If the button that had the focus has just been hidden, the focus stays in the panel.
  const lostFocus = focused instanceof HTMLElement && focused.hidden && panel.contains(focused);
  if (openId && lostFocus) panel.focus();
}

const refresh = poll(POLL_INTERVAL_MS, async () => {
  const id = openId;
  if (!id) return;
  /** @type {JobDetail} */
  let detail;
  try {
    detail = await getJson(`job/${encodeURIComponent(id)}`);
  } catch (error) {
    const message = h("p", { class: "empty" }, messageOf(error));
    if (id === openId) setChildren(byId("job-parts"), [message]);
    return;
  }
  if (id !== openId) return;
  openJob = jobFromRow(detail.row, detail.now);
  draw(detail);
});

/** @param {string} id @param {"cancel" | "hold" | "release"} action */
async function act(id, action) {
  let message = "";
  try {
    await send(`job/${encodeURIComponent(id)}/action/${action}`, { method: "POST" });
  } catch (error) {
    message = `Could not ${action} it. ${messageOf(error)}`;
  }
  if (id === openId) setMessage(actionError, message);
  refresh();
}

function askToCancel() {
  if (!openJob) return;
  idToCancel = openId;
  const { count, label, name, user } = openJob;
  const what = count > 1 ? `${pluralize(count, "waiting task")} of` : "job";
  const explanation = `It is called ${name}, and belongs to ${user}. This cannot be undone.`;
  setChildren(byId("confirm-question"), [`Cancel ${what} ${label}?`]);
  setChildren(byId("confirm-detail"), [explanation]);
  cancelDialog.returnValue = "";
  cancelDialog.showModal();
}

function followAddress() {
  if (address.job === openId) return;
  const isClosing = !address.job;
  if (isClosing && panel.contains(document.activeElement)) byId("grid").focus();
  openId = address.job;
  openJob = jobs.get(Number(openId));
  panel.hidden = isClosing;
  setMessage(actionError, "");
  draw();
  refresh();
}

byId("hold").addEventListener("click", () => act(openId, "hold"));
byId("release").addEventListener("click", () => act(openId, "release"));
byId("cancel").addEventListener("click", askToCancel);
byId("close-job").addEventListener("click", () => navigate({ job: "" }));
cancelDialog.addEventListener("close", () => {
  if (cancelDialog.returnValue === "yes") act(idToCancel, "cancel");
});
onJobsChange((changed) => {
  if (changed?.has(Number(openId))) refresh();
});
onNavigate(followAddress);
followAddress();
