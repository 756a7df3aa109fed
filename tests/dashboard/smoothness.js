// Measures the page with a made-up listing of 100,000 jobs in place of the server's:
//
//     SLALOM_BIN=DIR node tests/dashboard/smoothness.js
//
// The figures are the processor time of the page's main thread, so other work on the machine hardly changes them.

import { start } from "./rig.js";

const JOBS = 100_000;
const now = Math.floor(Date.now() / 1000);
const rows = Array.from({ length: JOBS }, (_, id) => [
  ...[
    JOBS + id,
    `${JOBS + id}`,
    `sample-${(id * 7919) % JOBS}`,
    `user${id % 50}`,
    "lab",
    "main",
    "PENDING",
    "Priority",
    "",
  ],
  ...[1 + (id % 16), 4096, 0, (id * 31) % 5000, 1, now - id, null, null, 3600, 0, []],
]);

const { link, browser, run, stop } = await start();
try {
  const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
  await page.route("**/queue", (route) => route.fulfill({ json: { now, rows } }), { times: 1 });
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  async function spent() {
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn))));
    const { metrics } = await session.send("Performance.getMetrics");
    return 1000 * (metrics.find(({ name }) => name === "TaskDuration")?.value ?? NaN);
  }
  /** @param {string} name @param {number} times @param {(turn: number) => Promise<unknown>} act */
  async function measure(name, times, act) {
    const costs = [];
    for (let turn = 0, before = await spent(); turn < times; turn++) {
      await act(turn);
      costs.push(-before + (before = await spent()));
    }
    costs.sort((one, other) => one - other);
    console.log(
      `${name}: median ${costs[times >> 1].toFixed(1)} ms, longest ${costs[times - 1].toFixed(1)} ms, of ${times}`,
    );
  }
  const scroll = (/** @type {number} */ pixels) => () =>
    page.evaluate((by) => document.getElementById("grid")?.scrollBy(0, by), pixels);

  await page.goto(link);
  await page.waitForFunction(() => document.getElementById("found")?.textContent?.endsWith("000 rows"));
  console.log(`loading: ${(await spent()).toFixed(0)} ms`);
  await page.route("**/queue", () => {});
  await measure("a frame of scrolling", 200, scroll(90));
  await measure("a jump of the scroll bar", 100, scroll(25_000));
  const keys = ["/", ..."sample-42 user1"];
  await measure("a key of a search", keys.length, (turn) => page.keyboard.press(keys[turn]));
  await page.keyboard.press("Escape");
  await measure("a new job", 10, async (turn) => {
    run("sbatch", "--hold", "--wrap=true");
    await page.waitForFunction(
      (last) => document.getElementById("found")?.textContent?.endsWith(last),
      `0${turn + 1} rows`,
    );
  });
  await measure("sorting by a column", 10, (turn) =>
    page.evaluate(
      (column) => /** @type {HTMLElement} */ (document.querySelectorAll("#columns button")[column]).click(),
      turn,
    ),
  );
} finally {
  await stop();
}
