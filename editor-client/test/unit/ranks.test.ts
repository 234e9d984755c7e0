import assert from "node:assert/strict";
import { test } from "node:test";
import { layOut } from "../../src/panel/grid";
import { nameRanks, rankRoles } from "../../src/ranks";
import { allRanksBut, failure } from "./examples";

test("ranks fold into ranges", () => {
  assert.equal(nameRanks([]), "");
  assert.equal(nameRanks([3]), "rank 3");
  assert.equal(nameRanks([10, 2, 0, 1, 1, 5, 9]), "ranks 0-2, 5, 9-10");
  assert.equal(nameRanks([0, 2, 4, 6, 8, 10, 12, 13, 20]), "ranks 0, 2, 4, 6, 8, 10 and 3 more");
});

test("a rank is an initiator before it is collateral, and silent otherwise", () => {
  assert.deepEqual(rankRoles(failure(8, [2], [1, 2, 5])), {
    total: 8,
    initiator: [[2, 2]],
    collateral: [
      [1, 1],
      [5, 5],
    ],
    silent: [
      [0, 0],
      [3, 4],
      [6, 7],
    ],
  });
});

test("the highest rank stands in for a world size that is missing or too small", () => {
  assert.equal(rankRoles(failure(null, [5], [0])).total, 6);
  assert.equal(rankRoles(failure(2, [5], [0])).total, 6);
});

test("four ranks are one row of tiles", () => {
  const { size, rows } = layOut(rankRoles(failure(4, [1], [0, 3])));
  assert.equal(size, "tiles");
  assert.deepEqual(
    rows.map((row) => row.map(({ role }) => role)),
    [["collateral", "initiator", "silent", "collateral"]],
  );
});

test("4,096 ranks have a cell each", () => {
  const cells = layOut(rankRoles(failure(4096, [2731], allRanksBut(4096, 2731)))).rows.flat();
  assert.equal(cells.length, 4096);
  assert.deepEqual(
    cells.filter(({ role }) => role !== "collateral"),
    [{ role: "initiator", ranks: [2731, 2731] }],
  );
});

test("larger jobs share cells, and the initiator still shows", () => {
  const cells = layOut(rankRoles(failure(4_000_000_000, [7], [6, 8]))).rows.flat();
  assert.ok(cells.length <= 4096);
  assert.equal(cells[0].role, "initiator");
  assert.equal(cells.at(-1).ranks[1], 3_999_999_999);
});
