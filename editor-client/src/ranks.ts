/** What each rank of a job did, and ranks folded into ranges. */

import type { Incident } from "./protocol";

/** The first and last rank, both included. */
export type RankRange = readonly [number, number];

export type RankRole = "initiator" | "collateral" | "silent";

export interface RankRoles extends Record<RankRole, RankRange[]> {
  /** The world size, or what the highest rank seen implies when the log gives none. */
  total: number;
}

export function toRanges(ranks: readonly number[]): RankRange[] {
  const ranges: [number, number][] = [];
  for (const rank of ranks.toSorted((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last && rank <= last[1] + 1) last[1] = rank;
    else ranges.push([rank, rank]);
  }
  return ranges;
}

export function countRanks(ranges: readonly RankRange[]): number {
  return ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
}

/** Such as `rank 3` or `ranks 0-2, 5`; empty when there are none. */
export function nameRanges(ranges: readonly RankRange[]): string {
  const MOST_RANGES = 6;
  if (ranges.length === 0) return "";
  const shown = ranges.slice(0, MOST_RANGES).map(([first, last]) => (first === last ? first : `${first}-${last}`));
  const rest = countRanks(ranges.slice(MOST_RANGES));
  return `${countRanks(ranges) === 1 ? "rank" : "ranks"} ${shown.join(", ")}${rest > 0 ? ` and ${rest} more` : ""}`;
}

export function nameRanks(ranks: readonly number[]): string {
  return nameRanges(toRanges(ranks));
}

export function rankRoles({ root, collateral, worldSize }: Incident): RankRoles {
  const initiators = new Set(root?.ranks);
  const followers = collateral.flatMap(({ ranks }) => ranks).filter((rank) => !initiators.has(rank));
  const known = toRanges([...initiators, ...followers]);
  const total = Math.max(worldSize ?? 0, (known.at(-1)?.[1] ?? -1) + 1);
  return { total, initiator: toRanges([...initiators]), collateral: toRanges(followers), silent: gaps(known, total) };
}

function gaps(ranges: readonly RankRange[], total: number): RankRange[] {
  const found: RankRange[] = [];
  let next = 0;
  for (const [first, last] of [...ranges, [total, total] as const]) {
    if (first > next) found.push([next, first - 1]);
    next = last + 1;
  }
  return found;
}
