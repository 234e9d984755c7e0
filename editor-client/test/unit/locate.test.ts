import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { after, test } from "node:test";
import { locateServer, type Surroundings } from "../../src/server/locate";

const root = mkdtempSync(path.join(tmpdir(), "firstfault-"));
after(() => rmSync(root, { recursive: true }));

function program(folder: string): string {
  mkdirSync(path.join(root, folder), { recursive: true });
  const file = path.join(root, folder, "firstfault");
  writeFileSync(file, "", { mode: 0o755 });
  return file;
}

const [bundled, inWorkspace, onPath] = ["extension/bin", "second/.venv/bin", "path"].map(program);

function locate(changes: Partial<Surroundings>): string {
  return locateServer({
    configured: "",
    trusted: true,
    workspaceFolders: [path.join(root, "first"), path.join(root, "second")],
    extensionFolder: path.join(root, "extension"),
    searchPath: path.dirname(onPath),
    ...changes,
  });
}

test("the setting comes first, then the bundled server, then PATH", () => {
  assert.equal(locate({ configured: inWorkspace }), inWorkspace);
  assert.equal(locate({}), bundled);
  assert.equal(locate({ extensionFolder: root }), onPath);
});

test("a path within a workspace folder counts only once the workspace is trusted", () => {
  assert.equal(locate({ configured: ".venv/bin/firstfault" }), inWorkspace);
  assert.equal(locate({ configured: ".venv/bin/firstfault", trusted: false }), bundled);
});

test("a missing server gets a message that says what to do", () => {
  assert.throws(() => locate({ configured: root }), /not a program\. Correct the setting/);
  assert.throws(() => locate({ extensionFolder: root, searchPath: "" }), /missing\. Install the \.vsix/);
});
