/** What the status bar says. */

import { count, fileNames } from "../format";
import { lastOutput, liveJob, progressInWords, runningJobs } from "../live";
import type { Incident, Report } from "../protocol";
import type { ServerState } from "../server/server";
import { labelJobs } from "./labels";

export interface Status {
  text: string;
  tooltip: string;
  /** What a click runs, and its arguments. */
  command: [string, ...string[]];
  alarm?: "error" | "warning";
}

const SHOW_VIEW: Status["command"] = ["firstfault.failures.focus"];

/** The incidents that still need attention: neither survived by their job nor followed by a newer run. */
export function openIncidents({ jobs, incidents }: Report): Incident[] {
  const superseded = new Set<string | null>(jobs.filter((job) => job.superseded).map((job) => job.id));
  return incidents.filter(({ severity, job }) => severity !== "info" && !superseded.has(job));
}

export function describeStatus(state: ServerState, report: Report): Status {
  if (state === "starting") {
    return { text: "$(loading~spin) firstfault", tooltip: "Starting", command: ["firstfault.showServerOutput"] };
  }
  if (state === "stopped") {
    const tooltip = "The server is not running. Click to start it.";
    return { text: "$(debug-disconnect) firstfault", tooltip, command: ["firstfault.restart"], alarm: "warning" };
  }
  if (report.unsavedFixes.length > 0) {
    const tooltip = "A fix is only in the editor, so a run would fail as before. Click to save it.";
    const text = `$(save) Save ${fileNames(report.unsavedFixes)}`;
    return { text, tooltip, command: ["firstfault.saveFixes"], alarm: "warning" };
  }
  const open = openIncidents(report);
  const [first] = open;
  if (first) {
    const failures = open.filter(({ job, severity }) => job !== null && severity === "error").length;
    const findings = open.length - failures;
    const counts = [failures > 0 && count(failures, "failure"), findings > 0 && count(findings, "finding")];
    const isStillRunning = runningJobs(report).some(({ id }) => open.some(({ job }) => job === id));
    return {
      text: `$(flame) ${counts.filter(Boolean).join(", ")}`,
      tooltip: first.title,
      command: open.length === 1 ? ["firstfault.showReport", first.id] : SHOW_VIEW,
      alarm: failures > 0 ? "error" : isStillRunning ? "warning" : undefined,
    };
  }
  const silent = report.jobs.filter((job) => job.state === "silent");
  if (silent.length > 0) {
    const tooltip = silent.map((job) => job.name).join("\n");
    return { text: `$(watch) ${count(silent.length, "silent job")}`, tooltip, command: SHOW_VIEW, alarm: "warning" };
  }
  return {
    text: `$(${report.runningCommands > 0 ? "pulse" : "check"}) firstfault`,
    tooltip: `No failures. Watching ${count(report.runningCommands, "command")} and ${count(report.followedLogs, "log")}.`,
    command: SHOW_VIEW,
  };
}

export function describeLiveJob(report: Report, now: number): Status | undefined {
  const job = liveJob(report, now);
  if (!job) return undefined;
  const running = runningJobs(report);
  // `$(` would start an icon.
  const name = labelJobs(running, { byProgram: true }).get(job.id)?.label.replaceAll("$(", "$ (");
  const silence = lastOutput(job, now);
  const words = [name, ...progressInWords(job), silence !== "now" && silence].filter(Boolean).join(" · ");
  return {
    text: `$(graph-line) ${words}${running.length > 1 ? ` (+${running.length - 1})` : ""}`,
    tooltip: `${job.name}\n${count(running.length, "job")} running. Click for this one's report.`,
    // An argument would be void by the time of a click, as the item is redrawn every second.
    command: ["firstfault.showJob"],
  };
}
