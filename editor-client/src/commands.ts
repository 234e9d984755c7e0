/** The extension's commands. package.json declares those that a user runs by name. */

import * as vscode from "vscode";
import { Diagnoser } from "./diagnose";
import { reveal, showDocument } from "./documents";
import type { Fixes } from "./fixes";
import type { ReportPanel } from "./panel/panel";
import type { Incident } from "./protocol";
import type { Server } from "./server/server";
import { readScrollback, readTerminalSelection } from "./terminal/screen";
import type { Row } from "./views/rows";

/** A job or an incident: its id, or its row in the Failures view. */
type Target = string | Row;

export function registerCommands(server: Server, panel: ReportPanel, fixes: Fixes): vscode.Disposable {
  const diagnose = new Diagnoser(server, panel);
  const commands: Record<string, (argument: never) => unknown> = {
    showReport: (target?: Target) => panel.show(findIncident(server, target)),
    copyMarkdown: (target?: Target) => copyMarkdown(server, target),
    diagnoseSelection: () => diagnose.text("selection", editorSelection()),
    diagnoseClipboard: async () => diagnose.text("clipboard", await vscode.env.clipboard.readText()),
    diagnoseScrollback: async () => diagnose.text("scrollback", await readScrollback()),
    diagnoseTerminalSelection: async () => diagnose.text("terminal selection", await readTerminalSelection()),
    // A view's title button passes the selected row.
    diagnoseFile: (uri: unknown) => diagnose.path("file", uri instanceof vscode.Uri ? uri : undefined),
    diagnoseFolder: (uri?: vscode.Uri) => diagnose.path("folder", uri),
    reveal,
    applyFix: (fixId: string) => fixes.apply(fixId),
    openLog: (target: Target) => openLog(server, idOf(target)),
    dismissJob: (target: Target) => server.execute("firstfault.lsp.dismiss", idOf(target)),
    clear: () => server.execute("firstfault.lsp.clear"),
    restart: () => server.restart(),
    showServerOutput: () => server.output.show(),
  };
  return vscode.Disposable.from(
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`firstfault.${name}`, run)),
  );
}

function idOf(target: Target): string {
  return typeof target === "string" ? target : target.id;
}

/** With no target, the most important incident. */
function findIncident(server: Server, target?: Target): Incident {
  const incident = target === undefined ? server.report.incidents[0] : server.incident(idOf(target));
  if (incident) return incident;
  throw new Error(target === undefined ? "There is no failure to report." : "That failure is no longer reported.");
}

/** With no target, every incident. */
async function copyMarkdown(server: Server, target?: Target): Promise<void> {
  const { id } = findIncident(server, target);
  const { markdown } = await server.request("firstfault/markdown", target === undefined ? {} : { incident: id });
  await vscode.env.clipboard.writeText(markdown);
  void vscode.window.showInformationMessage("Copied the report, with tokens, keys and home folders redacted.");
}

async function openLog(server: Server, jobId: string): Promise<void> {
  const job = server.job(jobId);
  if (!job) throw new Error("That job is no longer reported.");
  const root = server.report.incidents.find((incident) => incident.job === jobId)?.root;
  await (root ? reveal(root.location) : showDocument(vscode.Uri.parse(job.log)));
}

function editorSelection(): string {
  const editor = vscode.window.activeTextEditor;
  return editor?.document.getText(editor.selection) ?? "";
}
