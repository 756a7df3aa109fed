// The panel for one job, and what can be done to it.

import { factsOf, partsOf } from "./panel-sections.js";
import { byId, fill, h, say } from "./dom.js";
import { jobs, onJobs } from "./job-feed.js";
import { counted } from "./format.js";
import { ENDED, WAITING, jobOf } from "./job.js";
import { showOutput } from "./panel-output.js";
import { badge } from "./widgets.js";
import { go, onMove, place } from "./address.js";
import { causeOf, get, repeat, send } from "./server.js";

/** @import { Job } from "./job.js" */

const [panel, trouble] = [byId("job"), byId("job-trouble")];
const question = /** @type {HTMLDialogElement} */ (byId("confirm"));
let open = "";
/** @type {Job | undefined} */
let job;
/** The job that the dialog asks about, which the panel may meanwhile have left. */
let doomed = "";

/** @param {import("./types.js").Detail} [detail] without it, only what the queue knows */
function draw(detail) {
  const focused = document.activeElement;
  fill(byId("job-name"), [job?.name, " ", h("span", { class: "faint" }, job?.label ?? open)]);
  fill(byId("job-state"), [job && badge(job.state)]);
  byId("hold").hidden = !detail || job?.stage !== WAITING || detail.is_held;
  byId("release").hidden = !detail || job?.stage !== WAITING || !detail.is_held;
  byId("cancel").hidden = !detail || job?.stage === ENDED;
  fill(byId("job-parts"), job && detail ? partsOf(job, detail) : []);
  fill(byId("job-facts"), [job && detail && factsOf(job, detail)]);
  showOutput(open, detail?.streams ?? []);
  if (open && focused instanceof HTMLElement && focused.hidden && panel.contains(focused)) panel.focus();
}

const refresh = repeat(2000, async () => {
  const asked = open;
  if (!asked) return;
  /** @type {import("./types.js").Detail | string} */
  const detail = await get(`job/${encodeURIComponent(asked)}`).catch(causeOf);
  if (asked !== open) return;
  if (typeof detail === "string") return fill(byId("job-parts"), [h("p", { class: "empty" }, detail)]);
  job = jobOf(detail.row, detail.now);
  draw(detail);
});

/** @param {string} id @param {"cancel" | "hold" | "release"} action */
async function act(id, action) {
  const cause = await send(`job/${encodeURIComponent(id)}/action/${action}`, { method: "POST" }).then(
    () => "",
    causeOf,
  );
  if (id === open) say(trouble, cause && `Could not ${action} it. ${cause}`);
  refresh();
}

function askToCancel() {
  if (!job) return;
  doomed = open;
  const what = job.count > 1 ? `${counted(job.count, "waiting task")} of` : "job";
  fill(byId("confirm-question"), [`Cancel ${what} ${job.label}?`]);
  fill(byId("confirm-detail"), [`It is called ${job.name}, and belongs to ${job.user}. This cannot be undone.`]);
  question.returnValue = "";
  question.showModal();
}

function followPlace() {
  if (place.job === open) return;
  if (!place.job && panel.contains(document.activeElement)) byId("grid").focus();
  open = place.job;
  job = jobs.get(Number(open));
  panel.hidden = !open;
  say(trouble, "");
  draw();
  refresh();
}

byId("hold").addEventListener("click", () => act(open, "hold"));
byId("release").addEventListener("click", () => act(open, "release"));
byId("cancel").addEventListener("click", askToCancel);
byId("close-job").addEventListener("click", () => go({ job: "" }));
question.addEventListener("close", () => question.returnValue === "yes" && act(doomed, "cancel"));
onJobs((changed) => changed?.has(Number(open)) && refresh());
onMove(followPlace);
followPlace();
