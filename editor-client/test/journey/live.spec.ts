import { expect } from "@playwright/test";
import { cpSync, renameSync } from "node:fs";
import * as path from "node:path";
import type { Editor } from "./editor";
import { test } from "./fixtures";
import { freePort } from "./port";

function setPace(editor: Editor, pace: { steps: number; seconds: number; holdAt?: number }): void {
  renameSync(editor.write("pace.new", JSON.stringify(pace)), path.join(editor.project, "pace.json"));
}

async function start(editor: Editor, script: string, settings = {}): Promise<void> {
  cpSync(path.join(__dirname, "project"), editor.project, { recursive: true });
  await editor.launch({ settings });
  await editor.open(script);
  await editor.showViews();
  await editor.openTerminal();
  await editor.resizeTerminal(115);
}

test("a real job is followed as it trains, and its divergence is told once and charted", async ({ editor }) => {
  const { report } = editor;
  const chart = report.getByRole("slider");
  setPace(editor, { steps: 600, seconds: 0 });
  await start(editor, "train.py");
  await editor.type("python train.py");
  await expect(editor.jobRow(/train\.py\s*finished · step 600/)).toBeVisible();

  await test.step("while all is well, it has a row, the status bar and a chart", async () => {
    setPace(editor, { steps: 100_000, seconds: 0.005, holdAt: 180 });
    editor.write("train.py", editor.read("train.py").replace("PEAK_LR = 0.2", "PEAK_LR = 4.0"));
    await editor.type("python train.py");
    await expect(editor.jobRow(/train\.py\s*step 180 · loss [\d.]+ · (now|\d+ s ago)/)).toBeVisible();
    await expect(editor.liveJob).toHaveText(/train\.py · step 180 · loss [\d.]+/);
    await editor.liveJob.click();
    await expect(report.getByRole("heading", { level: 1 })).toHaveText("Running, with no fault so far");
    await expect(chart.locator(".main .symbol.checkpoint")).toHaveCount(2);
    await editor.screenshot("running");
  });

  await test.step("the page turns into the report, with the last good run behind the curve", async () => {
    setPace(editor, { steps: 100_000, seconds: 0.005, holdAt: 540 });
    await expect(report.locator(".eyebrow")).toContainText("loss-not-finite");
    await expect(report.locator(".chips")).toContainText("Still running");
    await expect(chart.locator(".main .symbol.onset")).toHaveCount(1);
    await expect(chart.locator(".main path.last-good")).toHaveCount(1);
    await expect(editor.liveJob).toHaveText(/step 540 · loss nan/);
    await expect(editor.notification("It is still running")).toBeVisible();
    await editor.command("Notifications: Clear All Notifications");
    await editor.screenshotInBothThemes("diverged");
  });

  await test.step("Enter goes to the onset's line, and a click to the line under the pointer", async () => {
    await chart.focus();
    await expect(chart).toHaveAttribute("aria-valuetext", /^Onset at step/);
    const line = /\.log:(\d+)$/.exec((await chart.getAttribute("aria-valuetext")) ?? "")?.[1];
    await chart.press("Enter");
    await expect(editor.cursor).toContainText(`Ln ${line},`);
    await chart.locator(".plot.main").click({ position: { x: 0, y: 80 } });
    await expect(editor.cursor).toContainText("Ln 1,");
  });

  setPace(editor, { steps: 600, seconds: 0.05 });
  await expect(editor.liveJob).toBeHidden();
  await expect(editor.row(/python train\.py\s*failed/)).toBeVisible();
  await expect(await editor.showNotifications()).not.toContainText("train.py");
});

test("a real two-rank hang is diagnosed from the silence hint, and is left running", async ({ editor }) => {
  const { page, report } = editor;
  setPace(editor, { steps: 1000, seconds: 0.02 });
  await start(editor, "pretrain.py", { "firstfault.silenceMinutes": 0.05 });
  await editor.type(
    `torchrun --nproc_per_node=2 --master_addr=127.0.0.1 --master_port=${await freePort()} pretrain.py`,
  );
  await expect(editor.jobRow(/pretrain\.py\s*step 149 /)).toBeVisible();
  await expect(editor.status).toHaveText(/1 silent job/);
  await editor.answer("was printing steadily", "Take Stacks");

  await expect(report.locator(".chips")).toContainText("Still running");
  await expect(report.getByRole("heading", { level: 1 })).toContainText("rank 1");
  await expect(editor.row("stuck here")).toBeVisible();
  await page.locator(".view-line").first().click();
  await expect.poll(() => editor.underlinedLines("warning")).toContainEqual(expect.stringContaining("shards.get()"));
  await expect(await editor.showNotifications()).toContainText(/hangs.*It is still running/);
  await editor.command("Notifications: Clear All Notifications");
  await editor.screenshotInBothThemes("hang");

  await editor.type("");
  await page.keyboard.press("Control+c");
  await expect(editor.liveJob).toBeHidden();
  await expect(report.locator(".eyebrow")).toContainText("error[job-hung]");
  // The list keeps a cleared row hidden in its page, so its title is what tells.
  await expect(await editor.showNotifications()).toContainText("No new notifications");
});
