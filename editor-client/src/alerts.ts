/** Tells the user when a followed job fails or falls silent. */

import * as vscode from "vscode";
import { inert } from "./format";
import type { Alert } from "./protocol";

export async function showAlert({ kind, job, incident, message }: Alert): Promise<void> {
  const actions = [{ title: "Open Log", command: "firstfault.openLog", id: job }];
  if (incident !== null) actions.unshift({ title: "Show Report", command: "firstfault.showReport", id: incident });
  const show = kind === "failed" ? vscode.window.showErrorMessage : vscode.window.showWarningMessage;
  const chosen = await show(inert(message), ...actions);
  if (chosen) await vscode.commands.executeCommand(chosen.command, chosen.id);
}
