/** Lays a job's ranks out as rows of cells. */

import type { RankRange, RankRole, RankRoles } from "../ranks";

export interface Cell {
  ranks: RankRange;
  role: RankRole;
}

export interface Grid {
  /** Tiles carry their rank's number. Smaller cells are found by their row's label. */
  size: "tiles" | "large" | "medium" | "small";
  ranksPerCell: number;
  rows: Cell[][];
}

const MOST_CELLS = 4096;

/** Rows are multiples of eight, so that the ranks of a node stay together. */
const SMALLEST = { size: "small", columns: 128 } as const;
const LAYOUTS = [
  { upTo: 32, size: "tiles", columns: 8 },
  { upTo: 256, size: "large", columns: 32 },
  { upTo: 1024, size: "medium", columns: 64 },
] as const;

export function layOut(roles: RankRoles): Grid {
  const { size, columns } = LAYOUTS.find(({ upTo }) => roles.total <= upTo) ?? SMALLEST;
  const ranksPerCell = 2 ** Math.max(0, Math.ceil(Math.log2(roles.total / MOST_CELLS)));
  const cellRoles = new Array<RankRole>(Math.ceil(roles.total / ranksPerCell)).fill("silent");
  // The initiator is painted last, so that it shows in a cell that it shares.
  for (const role of ["collateral", "initiator"] as const) {
    for (const [first, last] of roles[role]) {
      cellRoles.fill(role, Math.floor(first / ranksPerCell), Math.floor(last / ranksPerCell) + 1);
    }
  }
  const cells = cellRoles.map((role, index): Cell => ({
    role,
    ranks: [index * ranksPerCell, Math.min((index + 1) * ranksPerCell, roles.total) - 1],
  }));
  const rowCount = Math.ceil(cells.length / columns);
  const rows = Array.from({ length: rowCount }, (_, row) => cells.slice(row * columns, (row + 1) * columns));
  return { size, ranksPerCell, rows };
}
