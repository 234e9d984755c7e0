/** Reads text that is already in the active terminal. VS Code offers it only by way of the clipboard. */

import * as vscode from "vscode";

export async function readTerminalSelection(): Promise<string> {
  const { clipboard } = vscode.env;
  const saved = await clipboard.readText();
  try {
    // With nothing selected, the copy leaves the clipboard as it is.
    await clipboard.writeText("");
    await vscode.commands.executeCommand("workbench.action.terminal.copySelection");
    return await clipboard.readText();
  } finally {
    await clipboard.writeText(saved);
  }
}

export async function readScrollback(): Promise<string> {
  if (!vscode.window.activeTerminal) throw new Error("No terminal is open.");
  await vscode.commands.executeCommand("workbench.action.terminal.selectAll");
  try {
    return await readTerminalSelection();
  } finally {
    await vscode.commands.executeCommand("workbench.action.terminal.clearSelection");
  }
}
