/** The checkpoint view above its tree: the verdict, what was saved, and what the values and a comparison showed. */

import * as path from "node:path";
import { count } from "../format";
import { type Assets, frame } from "../panel/frame";
import { type Content, type Html, html, prose } from "../panel/html";
import { byteSize, rounded } from "./figures";
import type { Action } from "./messages";
import type { Comparison, Inspection, Presence, Resume, Values } from "./results";

const MOST_LISTED = 5;
const FORMATS: Record<string, string> = {
  torch: "torch.save",
  "torch-legacy": "legacy torch.save",
  dcp: "DCP",
  safetensors: "safetensors",
  huggingface: "Hugging Face",
  "peft-adapter": "PEFT adapter",
  deepspeed: "DeepSpeed",
};
const MARKS: Record<Presence, string> = { whole: "✓", damaged: "✕", absent: "–" };

/** The page's script fills `header` and the tree. */
export function renderFrame(assets: Assets): string {
  const body = html`<header aria-live="polite"><p class="muted">Reading the metadata...</p></header>
        <section class="tensors" hidden>
          <div class="search">
            <input type="search" aria-label="Search the tensors" placeholder="Search by name, type or finding" />
            <span class="muted" role="status"></span>
          </div>
          <div class="line heading" aria-hidden="true">
            <span>Name</span><span></span><span>Type</span><span>Shape</span><span>Elements</span>
          </div>
          <div role="tree" aria-label="Tensors" tabindex="0"><div role="presentation"></div></div>
        </section>`;
  return frame(assets, "Checkpoint", body, "checkpoint");
}

export function renderFailure(message: string): string {
  return html`<h1>This could not be read</h1>
    <p>${prose(message)}</p>
    <div class="actions">${button("Reload", "reload")}</div>`.markup;
}

export function renderVerdict(inspection: Inspection, comparison?: Comparison): string {
  const { resume, status, values, tensors } = inspection;
  const [tone, headline] = answer(inspection);
  const ranks = inspection.world_size;
  const origin = [FORMATS[inspection.format], inspection.written_by, ranks !== null && count(ranks, "rank")];
  const hasTensors = tensors.length > 0;
  return html`<p class="eyebrow">
      ${[inspection.path, ...origin].map((fact) => fact && html`<span>${fact}</span>`)}
    </p>
    <div class="headline ${tone}">
      <h1>${headline}</h1>
      <span class="chip">${status}</span>
    </div>
    ${list(status === "complete" ? "caution" : "bad", inspection.problems)}
    ${list("caution", inspection.steps?.passed_over.map(passedOver) ?? [])}
    ${resume.answer !== "unknown" && html`<div class="saved">${figures(resume)}${parts(resume)}</div>`}
    <div class="actions">
      ${hasTensors && [button("Check values", "checkValues", !values), button("Compare...", "compare")]}
      ${resume.weights === "whole" && button("Export...", "export")} ${button("Reload", "reload")}
    </div>
    ${hasTensors && finding("Values", values ? valueFindings(values) : "Not read yet, so a NaN would not be seen.")}
    ${comparison && finding(`Against ${comparison.a.path}`, differences(comparison))}`.markup;
}

function answer({ resume, status }: Inspection): ["good" | "caution" | "bad", string] {
  switch (resume.answer) {
    case "yes":
      return ["good", "You can resume from this"];
    case "weights-only":
      return status === "complete"
        ? ["good", "Whole weights, with no optimizer to resume from"]
        : ["caution", "You cannot resume from this, but its weights are whole"];
    case "no":
      return status === "complete" && resume.weights === "absent"
        ? ["caution", "This holds no weights"]
        : ["bad", "You cannot resume from this"];
    case "unknown":
      return ["caution", "This could not be judged"];
  }
}

function passedOver(step: { path: string; status: string; problem: string }): string {
  return `${path.basename(step.path)} is newer, but ${step.status}: ${step.problem}`;
}

function list(tone: string, sentences: string[]): Content {
  if (sentences.length === 0) return null;
  const more = sentences.length - MOST_LISTED;
  return html`<ul class="problems ${tone}">
    ${sentences.slice(0, MOST_LISTED).map((sentence) => html`<li>${prose(sentence)}</li>`)}
    ${more > 0 && html`<li>and ${more} more</li>`}
  </ul>`;
}

function figures({ bytes, parameters, step, epoch }: Resume): Html {
  const facts: [string, string | false | undefined][] = [
    ["Size", bytes > 0 && byteSize(bytes)],
    ["Parameters", parameters !== null && rounded(parameters)],
    ["Step", step?.toLocaleString("en-US")],
    ["Epoch", epoch?.toString()],
  ];
  return html`<dl>${facts.map(([name, text]) => text && html`<div><dt>${name}</dt><dd>${text}</dd></div>`)}</dl>`;
}

function parts({ weights, optimizer, scheduler, random_state: randomState }: Resume): Html {
  const named = Object.entries({ weights, optimizer, scheduler, "random state": randomState });
  const part = ([name, presence]: [string, Presence]): Html => {
    const text = { whole: name, damaged: `${name} damaged`, absent: `no ${name}` }[presence];
    return html`<li class="${presence}"><span aria-hidden="true">${MARKS[presence]}</span> ${text}</li>`;
  };
  return html`<ul class="parts">${named.map(part)}</ul>`;
}

function button(label: string, action: Action, isPrimary = false): Html {
  return html`<button class="${isPrimary ? "primary" : "secondary"}" data-action="${action}">${label}</button>`;
}

function finding(label: string, text: Content): Html {
  return html`<p class="finding"><b>${label}</b> ${text}</p>`;
}

/** A count that narrows the tree to its tensors. Left out when it is 0. */
function filter(amount: number, what: string, query: string): Content {
  return amount > 0 && html` · <button class="link" data-query="${query}">${rounded(amount)} ${what}</button>`;
}

function valueFindings({ tensors_read: read, not_finite: notFinite, all_zero: zero, unread }: Values): Content {
  return [
    `${count(read, "tensor")} read${read > 0 && notFinite.length === 0 ? ", all finite" : ""}`,
    filter(notFinite.filter(({ nan }) => nan > 0).length, "with NaN", "NaN"),
    filter(notFinite.filter(({ infinite }) => infinite > 0).length, "with infinity", "infinite"),
    filter(zero.length, "all zero", "all zero"),
    filter(unread.length, "not read", "not read:"),
  ];
}

function differences({ a, renaming, missing, extra, reshaped, retyped, values }: Comparison): Content {
  const changed = [...reshaped, ...retyped].map(({ b }) => b.key);
  const named = extra.slice(0, MOST_LISTED).map(({ key }) => key);
  return [
    `${count(values.equal, "tensor")} equal`,
    filter(new Set([...changed, ...values.different.map(({ name }) => name)]).size, "different", "differs"),
    filter(missing.length, "only here", "only here"),
    filter(values.unread.length, "not compared", "not compared:"),
    extra.length > 0 && ` · ${rounded(extra.length)} only there, as ${named.join(", ")}`,
    renaming && ` · ${count(renaming.keys, "key")} matched after renaming`,
    a.status !== "complete" && ` · that one is ${a.status}`,
  ];
}
