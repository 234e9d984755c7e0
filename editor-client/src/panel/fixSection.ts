/** The report page's fixes, each with its diff. */

import type { Fix } from "../protocol";
import { button } from "./actions";
import { abridgeDiff, type DiffLine } from "./diff";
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
        <div class="diff" tabindex="0" role="group" aria-label="Diff"><div>${abridgeDiff(diff).map(diffLine)}</div></div>
      </details>
      <footer>
        ${button(isRecommended ? "primary" : "secondary", "Apply fix", { kind: "applyFix", fix: fix.id })}
        ${button("secondary", "Open diff", { kind: "openDiff", fix: fix.id })}
      </footer>`
    }
  </article>`;
}

function diffLine({ kind, text }: DiffLine): Html {
  return html`<div class="${kind}">${text}</div>`;
}
