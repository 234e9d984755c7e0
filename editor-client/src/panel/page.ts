/** The report page: one incident, from its cause to the command that checks the fix. */

import { capitalise, firstLine, onSameLine, sourceLocations } from "../format";
import type { Curves, Incident, Job } from "../protocol";
import { nameRanks } from "../ranks";
import { button, link } from "./actions";
import { chartSection } from "./chart/section";
import { fixSection } from "./fixSection";
import { type Assets, frame } from "./frame";
import { type Content, type Html, html, prose } from "./html";
import { figures } from "./jobPage";
import { rankSection } from "./rankSection";
import { banner, type Standing } from "./standing";

export interface Subject {
  incident: Incident;
  jobName: string | undefined;
  /** A unified diff, by id, for each fix that can be applied now. */
  diffs: ReadonlyMap<string, string>;
  standing: Standing;
  curves?: Curves;
  /** Its job, while that runs. */
  live?: { job: Job; now: number };
}

const CONFIDENCE = { confirmed: "Confirmed", likely: "Likely", unknown: "Cause unknown" };

/** The frame of the page. Its script fills `main` with each `renderReport` that the panel posts. */
export function renderFrame(assets: Assets): string {
  return frame(assets, "firstfault report", html`<main></main>`);
}

export function renderReport(subject: Subject): string {
  const { incident, diffs, standing, curves, live } = subject;
  const chart = chartSection(curves);
  // Where the curves are not the fault, the fix matters more.
  const isInCurves = curves?.marks.some(({ kind }) => kind === "onset") === true;
  return html`${[
    banner(standing),
    heading(subject),
    firstFault(incident),
    live && figures(live.job, live.now),
    isInCurves && chart,
    rankSection(incident),
    fixSection(incident.fixes, diffs),
    verifySection(incident),
    !isInCurves && chart,
    timelineSection(incident),
    evidenceSection(incident),
    !standing.isGone && html`<footer>${button("secondary", "Copy as Markdown", { kind: "copyMarkdown" })}</footer>`,
  ]}`.markup;
}

function heading({ incident, jobName, live }: Subject): Html {
  const restart = incident.restartHelps ? "A restart may help" : "A restart will not help";
  return html`<header>
    <p class="eyebrow">
      <span class="${incident.severity}">${incident.severity}[${incident.rule}]</span>
      <span class="job" title="${jobName}">${jobName ?? "found in source, before any run"}</span>
    </p>
    <h1>${prose(capitalise(incident.title))}</h1>
    <p class="chips">
      ${live && html`<span class="chip running">Still running</span>`}
      <span class="chip ${incident.confidence}">${CONFIDENCE[incident.confidence]}</span>
      <span class="chip">${incident.category}</span>
      ${incident.restartHelps !== null && html`<span class="chip">${restart}</span>`}
    </p>
    <p class="prose">${prose(incident.cause)}</p>
  </header>`;
}

function firstFault(incident: Incident): Content {
  const { root } = incident;
  const locations = sourceLocations(incident);
  return [
    root &&
      html`<figure class="root ${incident.severity}">
        <figcaption>${caption(root, incident)} ${link(root.location)}</figcaption>
        <pre tabindex="0">${root.text}</pre>
      </figure>`,
    locations.length > 0 &&
      html`<dl class="locations">
        ${locations.map(({ location, label }) => html`<dt>${link(location)}</dt><dd>${prose(label)}</dd>`)}
      </dl>`,
  ];
}

function caption({ ranks, witness }: NonNullable<Incident["root"]>, { severity }: Incident): Html {
  if (witness) return html`<b>${capitalise(witness.summary)}</b>`;
  return html`<b>${severity === "error" ? "First fault" : "In the log"}</b> <span>${nameRanks(ranks)}</span>`;
}

function verifySection({ verify }: Incident): Content {
  if (verify === null) return null;
  return html`<section>
    <h2>Verify</h2>
    <div class="command"><code>${verify}</code>${button("secondary", "Copy", { kind: "copyVerify" })}</div>
  </section>`;
}

function timelineSection({ timeline, root }: Incident): Content {
  // A single event is the first fault, which is shown above.
  if (timeline.length < 2) return null;
  const rootIndex = timeline.findIndex(({ location }) => root !== null && onSameLine(location, root.location));
  const events = timeline.map(({ text, ranks, location }, index) => {
    const isRoot = index === rootIndex;
    // A silent culprit has no line of its own.
    return html`<li class="${isRoot && "first"}">
      <p><b>${nameRanks(ranks)}</b> ${!(isRoot && root?.witness) && link(location)}</p>
      <p class="event" title="${text}">${firstLine(text)}</p>
    </li>`;
  });
  return html`<section>
    <h2>Order of events</h2>
    <ol class="timeline">${events}</ol>
  </section>`;
}

function evidenceSection({ evidence }: Incident): Content {
  if (evidence.length === 0) return null;
  return html`<section>
    <h2>Evidence</h2>
    <ul>${evidence.map((item) => html`<li class="prose">${prose(item)}</li>`)}</ul>
  </section>`;
}
