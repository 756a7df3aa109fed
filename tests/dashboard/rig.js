// A personal cluster with no configuration, its dashboard, and Chromium. SLALOM_BIN is the folder of the commands.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];

export async function start() {
  const folder = mkdtempSync(join(tmpdir(), "dashboard-"));
  const inherited = Object.entries(process.env).filter(([name]) => !/^(SLURM|SBATCH|SALLOC|SRUN|SLALOM)/.test(name));
  const options = { cwd: folder, env: { ...Object.fromEntries(inherited), XDG_STATE_HOME: folder } };
  const path = (/** @type {string} */ command) => join(process.env.SLALOM_BIN ?? "", command);
  /** @param {string} command @param {string[]} words */
  const run = (command, ...words) =>
    execFileSync(path(command), words, { ...options, encoding: "utf8", stdio: "pipe" }).trim();

  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    chromiumSandbox: process.getuid?.() !== 0,
    args: QUIET,
  });
  const server = spawn(path("slalom"), ["dashboard"], { ...options, stdio: ["ignore", "pipe", "inherit"] });
  const { value: link } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();

  async function stop() {
    await browser.close();
    if (server.kill()) await once(server, "exit");
    run("scancel", "--me");
    run("slalom", "stop");
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
  return { link: String(link), browser, run, stop };
}
