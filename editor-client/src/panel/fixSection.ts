/** The report page's fixes, each with its diff. */

import type { Fix } from "../protocol";
import { button } from "./actions";
import { type Content, type Html, html, prose } from "./html";

const SAFETY = { safe: "Safe", review: "Review first", advice: "Advice" };

/** `diffs` holds a unified diff, by id, for each fix that can be applied now. */
export function fixSection(fixes: Fix[], diffs: ReadonlyMap<string, string>): Content {
  if (fixes.length === 0) return null;
  const recommended = fixes.find(({ id }) => diffs.has(id));
  return html`<section>
    <h2>What to change</h2>
    ${fixes.map((fix) => fixCard(fix, diffs.get(fix.id), fix === recommended))}
  </section>`;
}

function fixCard(fix: Fix, diff: string | undefined, isRecommended: boolean): Html {
  return html`<article class="fix">
    <header>
      <h3>${prose(fix.title)}</h3>
      <span class="chip ${fix.safety}">${SAFETY[fix.safety]}</span>
      ${fix.needsNewSave && html`<span class="chip">Needs a new save</span>`}
    </header>
    <p class="prose">${prose(fix.detail)}</p>
    ${
      diff !== undefined &&
      html`<details id="${fix.id}" ${isRecommended && html`open`}>
        <summary>Preview</summary>
        <div class="diff" tabindex="0" role="group" aria-label="Diff"><div>${diffLines(diff)}</div></div>
      </details>
      <footer>
        ${button(isRecommended ? "primary" : "secondary", "Apply fix", { kind: "applyFix", fix: fix.id })}
        ${button("secondary", "Open diff", { kind: "openDiff", fix: fix.id })}
      </footer>`
    }
  </article>`;
}

function diffLines(diff: string): Content {
  const lines = diff.trimEnd().split(/\r?\n/);
  const startsFile = (index: number): boolean =>
    ["--- ", "+++ ", "@@"].every((prefix, offset) => lines[index + offset]?.startsWith(prefix));
  return lines.map((line, index) => {
    if (startsFile(index) || startsFile(index - 2)) return null;
    if (startsFile(index - 1)) return html`<div class="file">${line.replace(/^\+\+\+ (b\/)?/, "")}</div>`;
    if (line.startsWith("@@")) return html`<div class="gap"></div>`;
    return html`<div class="${line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "same"}">${line}</div>`;
  });
}
