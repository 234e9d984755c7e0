/** The Failures view as plain data: each job, its first fault, and what followed from it. */

import { count, fileName, firstLine, place, sourceLocations } from "../format";
import type { Incident, Job, Location, Notice, Report } from "../protocol";
import { nameRanks } from "../ranks";

export interface Row {
  /** For a job or an incident, the server's id. */
  id: string;
  kind: "job" | "incident" | "group" | "detail";
  label: string;
  description: string;
  tooltip?: string;
  /** A codicon's name, and a theme colour for it. */
  icon: readonly [string, string?];
  location?: Location;
  children: Row[];
  expanded?: boolean;
}

const RED = "list.errorForeground";
const YELLOW = "list.warningForeground";
const SEVERITY_ICONS = { error: ["error", RED], warning: ["warning", YELLOW], info: ["info"] } as const;
const JOB_ICONS = {
  failed: ["terminal", RED],
  succeeded: ["pass"],
  open: ["pulse"],
  silent: ["watch", YELLOW],
} as const;
const JOB_STATES = { failed: "failed", succeeded: "finished", open: "not finished", silent: "fell silent" };
const ROLE_ICONS = { frame: "debug-stackframe", load: "sign-in", save: "save", related: "link" };

export function buildRows({ jobs, incidents, notices }: Report): Row[] {
  const incidentsOf = (job: string | null): Row[] => incidents.filter((it) => it.job === job).map(incidentRow);
  return [
    ...jobs.map((job) => jobRow(job, incidentsOf(job.id))),
    ...group("Found in source", "code", incidentsOf(null), true),
    ...group("Skipped or cut", "info", notices.map(noticeRow), false),
  ];
}

function jobRow(job: Job, children: Row[]): Row {
  const facts = [JOB_STATES[job.state]];
  if (job.exitCode) facts.push(`exit ${job.exitCode}`);
  if (job.superseded) facts.push("rerun since");
  const lastOutput = job.modified === null ? "" : `\nLast output: ${new Date(job.modified).toLocaleString()}`;
  return {
    id: job.id,
    kind: "job",
    label: job.name,
    description: facts.join(", "),
    tooltip: job.name + lastOutput,
    icon: job.superseded ? ["history"] : JOB_ICONS[job.state],
    children,
    expanded: !job.superseded,
  };
}

function incidentRow(incident: Incident, index: number): Row {
  const { root } = incident;
  const details = [
    ...(root
      ? [detail(withRanks("First fault", root.ranks), firstLine(root.text), ["flame", RED], root.location)]
      : []),
    ...incident.collateral.map(({ rule, ranks, location }) =>
      detail(withRanks("Collateral", ranks), rule, ["indent", "charts.blue"], location),
    ),
    ...sourceLocations(incident).map(({ role, label, location }) =>
      detail(place(location), label, [ROLE_ICONS[role]], location),
    ),
  ];
  return {
    id: incident.id,
    kind: "incident",
    label: incident.title,
    description: incident.rule,
    tooltip: `${incident.title}\n\n${incident.cause}`,
    icon: SEVERITY_ICONS[incident.severity],
    children: details.map((row, position) => ({ ...row, id: `${incident.id}/${position}` })),
    expanded: index === 0,
  };
}

function withRanks(label: string, ranks: number[]): string {
  return ranks.length > 0 ? `${label}: ${nameRanks(ranks)}` : label;
}

function noticeRow({ uri, message }: Notice, index: number): Row {
  return { ...detail(fileName(uri), message, ["file"]), id: `notice/${index}` };
}

function detail(label: string, description: string, icon: Row["icon"], location?: Location): Omit<Row, "id"> {
  return { kind: "detail", label, description, tooltip: `${label}\n${description}`, icon, location, children: [] };
}

function group(label: string, icon: string, children: Row[], expanded: boolean): Row[] {
  if (children.length === 0) return [];
  return [
    { id: label, kind: "group", label, description: count(children.length, "item"), icon: [icon], children, expanded },
  ];
}
