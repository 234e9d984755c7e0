import assert from "node:assert/strict";
import { test } from "node:test";
import { inert, place, sourceLocations } from "../../src/format";
import { buildRows, type Row } from "../../src/views/rows";
import { describeStatus } from "../../src/views/status";
import { allRanksBut, at, failure, incident, job, report } from "./examples";

function outline(rows: Row[], indent = ""): string[] {
  return rows.flatMap((row) => [`${indent}${row.label} | ${row.description}`, ...outline(row.children, `${indent}  `)]);
}

test("the view lists the job, its first fault, then the collateral ranks", () => {
  const rows = buildRows(
    report({
      jobs: [job({ exitCode: 1 })],
      incidents: [failure(4096, [7], allRanksBut(4096, 7)), incident({ id: "static", job: null, title: "a bad load" })],
      notices: [{ uri: "file:///project/old.log", message: "not text" }],
    }),
  );
  assert.deepEqual(outline(rows), [
    "train.log | failed, exit 1",
    "  the GPU ran out of memory | cuda-out-of-memory",
    "    First fault: rank 7 | OutOfMemoryError",
    "    Collateral: ranks 0-6, 8-4095 | peer-closed",
    "Found in source | 1 item",
    "  a bad load | cuda-out-of-memory",
    "Skipped or cut | 1 item",
    "  old.log | not text",
  ]);
});

test("the status bar leads to the one open failure", () => {
  const status = describeStatus("running", report({ jobs: [job()], incidents: [incident()] }));
  assert.equal(status.text, "$(flame) 1 failure");
  assert.deepEqual(status.command, ["firstfault.showReport", "incident"]);
  assert.equal(status.alarm, "error");
});

test("no alarm is raised for a job that was rerun, a fault that it survived, or source alone", () => {
  for (const calm of [
    report({ jobs: [job({ superseded: true })], incidents: [incident()] }),
    report({ jobs: [job()], incidents: [incident({ severity: "info" })] }),
    report({ incidents: [incident({ job: null })] }),
  ]) {
    assert.equal(describeStatus("running", calm).alarm, undefined);
  }
});

test("a stopped server and a silent job are shown as warnings", () => {
  assert.deepEqual(describeStatus("stopped", report({})).command, ["firstfault.restart"]);
  assert.equal(describeStatus("running", report({ jobs: [job({ state: "silent" })] })).text, "$(watch) 1 silent job");
});

test("a place is named by its decoded file name", () => {
  assert.equal(place(at("lr%3D0.1.log", 3)), "lr=0.1.log:3");
  assert.equal(place(at("100%.log", 3)), "100%.log:3");
});

test("a log cannot put a link in a notification", () => {
  assert.equal(inert("see [this](command:workbench.action.quit)"), "see [this] (command:workbench.action.quit)");
});

test("a line that is both the frame and the load is listed once", () => {
  const frame = { role: "frame", label: "raised here", location: at("evaluate.py", 12) } as const;
  const load = { ...frame, role: "load", label: "loaded here" } as const;
  assert.deepEqual(sourceLocations(incident({ locations: [frame, load] })), [load]);
  assert.deepEqual(sourceLocations(incident({ locations: [frame] })), [frame]);
});
