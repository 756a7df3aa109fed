// The dashboard in Chromium, against a real cluster.

import assert from "node:assert/strict";
import { after, afterEach, test } from "node:test";
import { start } from "./rig.js";

const { link, browser, run, stop } = await start();
const { origin } = new URL(link);
/** What no page may do: fail in a script, break its policy, open an alert, or load from elsewhere. @type {string[]} */
const faults = [];

const page = await browser.newPage();
page.setDefaultTimeout(20_000);
page.on("pageerror", (error) => faults.push(error.message));
page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
page.on("console", (message) => /Policy|Trusted/.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => request.url().startsWith(origin) || faults.push(request.url()));

after(stop);
afterEach(async () => {
  await page.goto("about:blank");
  await page.unrouteAll();
  assert.deepEqual(faults.splice(0), []);
});

async function open(address = link, status = "Live") {
  await page.goto(address);
  await page.getByRole("status").getByText(status).waitFor();
}

/** @param {string[]} words */
const submit = (...words) => run("sbatch", "--parsable", "--mem=100", ...words);
/** @param {string} job */
const stateOf = (job) => run("sacct", "-nXP", "-o", "state", "-j", job).replace(/ by \d+/g, "");
/** @param {string} text */
const row = (text) => page.locator("#rows").getByRole("row").filter({ hasText: text });
/** @param {string | RegExp} text */
const panelSays = (text) => page.getByRole("complementary").getByText(text).first().waitFor();

async function cancel() {
  await page.getByRole("button", { name: "Cancel job" }).click();
  await page.getByRole("button", { name: "Yes, cancel it" }).click();
}

test("a job appears by itself, says why it waits, and can be cancelled", async () => {
  await open();
  assert.doesNotMatch(page.url(), /token/);
  // With listings held up, only the stream of events can bring the news.
  await page.route("**/queue", () => {});
  const first = submit("--hold", "--wrap=true");
  const job = submit("--job-name=patient", `--dependency=afterok:${first}`, "--wrap=true");
  await row("patient").getByText("Dependency").click();
  await panelSays(run("slalom", "why", job).split("\n")[1].replaceAll("`", ""));
  await cancel();
  await row("patient").getByText("Cancelled").waitFor();
  assert.deepEqual([stateOf(job), stateOf(first)], ["CANCELLED", "PENDING"]);
});

test("a script tag in a job's name, comment or output is only text", async () => {
  const markup = "<script>alert(1)</script><img src=x onerror=alert(2)>";
  await open();
  submit(`--job-name=${markup}`, `--comment=${markup}`, "--output=out", `--wrap=echo '${markup}'`);
  await row(markup).getByText("Completed").click();
  await page.getByRole("heading", { name: markup }).waitFor();
  await page.locator("dd").getByText(markup, { exact: true }).waitFor();
  await page.locator("pre").getByText(markup).waitFor();
  assert.equal(await page.locator("body :is(script, [onerror])").count(), 0);
});

test("another user's token can neither cancel a job nor read its output", async () => {
  const job = submit("--job-name=private", "--wrap=echo secret; sleep 300");
  const token = run("scontrol", "token", "username=nobody").replace("SLURM_JWT=", "");
  await open(`${origin}/#token=${token}`);
  await row("private").getByText("Running").click();
  await panelSays("output is shown only to the user who started this dashboard");
  await cancel();
  await panelSays(/Could not cancel it.*denied/);
  assert.equal(stateOf(job), "RUNNING");
  run("scancel", job);
});

test("root's dashboard opens no other user's file", { skip: process.getuid?.() !== 0 && "it needs root" }, async () => {
  const job = submit("--uid=nobody", "--hold", "--wrap=true");
  const headers = { Authorization: `Bearer ${link.split("token=")[1]}` };
  const answer = await fetch(`${origin}/slalom/dashboard/job/${job}/file/stdout`, { headers });
  assert.equal(answer.status, 403);
  assert.match(await answer.text(), /runs as root/);
  run("scancel", job);
});

test("without a valid token there is no data", async () => {
  await open(`${origin}/#token=wrong`, "Offline");
  await page.getByRole("alert").getByText("This link is not valid").waitFor();
  for (const path of ["cluster", "shares", "health", "queue", "events", "job/1", "job/1/file/stdout"]) {
    assert.equal((await fetch(`${origin}/slalom/dashboard/${path}`)).status, 401, path);
  }
  assert.equal((await fetch(`${origin}/slalom/dashboard/job/1/action/cancel`, { method: "POST" })).status, 401);
});

test("cancelling an array's waiting tasks spares the one that runs", async () => {
  const array = submit("--job-name=sweep", "--array=1-3%1", "--wrap=sleep 300");
  await open();
  await row(`${array}_[2-3]`).click();
  await cancel();
  await row("sweep").getByText("Cancelled").waitFor();
  assert.equal(stateOf(`${array}_1`), "RUNNING");
  run("scancel", array);
});

test("the keyboard finds, holds and releases a job, and reaches every view", async () => {
  submit("--job-name=tomorrow", "--begin=tomorrow", "--wrap=true");
  await open();
  await page.keyboard.type("/tomorrow -held");
  await page.getByText(/^1 of \d+ rows$/).waitFor();
  for (const key of ["Enter", "Enter"]) await page.keyboard.press(key);
  for (const [key, button] of [
    ["h", "Hold"],
    ["r", "Release"],
    ["2", "Hold"],
  ]) {
    await page.getByRole("button", { name: button, exact: true }).waitFor();
    await page.keyboard.press(key);
  }
  await page.locator("#nodes").getByText("CPUs").waitFor();
  await page.keyboard.press("3");
  await page.getByRole("heading", { name: "Fair share" }).waitFor();
  await page.keyboard.press("4");
  await page.getByRole("heading", { name: "Controller" }).waitFor();
});
