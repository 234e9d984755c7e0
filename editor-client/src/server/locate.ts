/** Chooses the server binary. */

import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";

export interface Surroundings {
  /** `firstfault.server.path`. VS Code withholds an untrusted workspace's own value. */
  configured: string;
  trusted: boolean;
  workspaceFolders: string[];
  extensionFolder: string;
  searchPath: string;
}

const BINARY = process.platform === "win32" ? "firstfault.exe" : "firstfault";

/** The configured binary, else the bundled one, else one on `PATH`. Throws a message that says what to do. */
export function locateServer(surroundings: Surroundings): string {
  const configured = surroundings.configured.trim().replace(/^~(?=[/\\])/, homedir);
  // A relative path names a file of the workspace even when the user's own settings hold it.
  if (configured && (path.isAbsolute(configured) || surroundings.trusted)) {
    const candidates = path.isAbsolute(configured)
      ? [configured]
      : surroundings.workspaceFolders.map((folder) => path.join(folder, configured));
    return firstExecutable(
      candidates,
      `firstfault.server.path is "${configured}", which is not a program. Correct the setting, or empty it to use the bundled server.`,
    );
  }
  const onPath = surroundings.searchPath.split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  return firstExecutable(
    [path.join(surroundings.extensionFolder, "bin"), ...onPath].map((folder) => path.join(folder, BINARY)),
    "The firstfault server is missing. Install the .vsix for this machine's platform, or install the firstfault wheel and set firstfault.server.path.",
  );
}

function firstExecutable(candidates: string[], otherwise: string): string {
  const found = candidates.find(isExecutable);
  if (found === undefined) throw new Error(otherwise);
  return found;
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
