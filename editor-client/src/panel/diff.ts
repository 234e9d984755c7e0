/** Cuts a unified diff down to what fits in a card: each change, with one line on either side. */

export interface DiffLine {
  kind: "file" | "gap" | "same" | "added" | "removed";
  text: string;
}

export function abridgeDiff(diff: string): DiffLine[] {
  const lines = classify(diff.trimEnd().split(/\r?\n/));
  const shown: DiffLine[] = [];
  lines.forEach((line, index) => {
    const isNeeded =
      line.kind === "file" || (line.kind !== "gap" && [-1, 0, 1].some((step) => isChange(lines[index + step])));
    const previous = shown.at(-1)?.kind;
    if (isNeeded) shown.push(line);
    else if (previous !== undefined && previous !== "gap" && previous !== "file") shown.push({ kind: "gap", text: "" });
  });
  return shown.at(-1)?.kind === "gap" ? shown.slice(0, -1) : shown;
}

function classify(lines: string[]): DiffLine[] {
  // A removed line can also start with dashes, so only all three lines together make a header.
  const startsHeader = (index: number): boolean =>
    ["--- ", "+++ ", "@@"].every((prefix, offset) => lines[index + offset]?.startsWith(prefix));
  return lines.map((text, index) => {
    if (startsHeader(index - 1)) return { kind: "file", text: text.replace(/^\+\+\+ (b\/)?/, "") };
    if (startsHeader(index) || text.startsWith("@@")) return { kind: "gap", text: "" };
    return { kind: text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "same", text };
  });
}

function isChange(line: DiffLine | undefined): boolean {
  return line?.kind === "added" || line?.kind === "removed";
}
