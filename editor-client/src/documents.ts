/** Opens logs and source, including the logs that only the server can show. */

import * as vscode from "vscode";
import type { Location } from "./protocol";
import type { Server } from "./server/server";

/** Serves `firstfault:` documents: captured output, and logs that are compressed or too large for the editor. */
export function registerLogDocuments(server: Server): vscode.Disposable {
  const changed = new vscode.EventEmitter<vscode.Uri>();
  server.listen("firstfault/didChangeDocumentText", ({ uri }) => changed.fire(vscode.Uri.parse(uri)));
  return vscode.Disposable.from(
    changed,
    vscode.workspace.registerTextDocumentContentProvider("firstfault", {
      onDidChange: changed.event,
      async provideTextDocumentContent(uri) {
        return (await server.request("firstfault/documentText", { uri: uri.toString() })).text;
      },
    }),
  );
}

export async function reveal({ uri, range: { start } }: Location): Promise<void> {
  await showDocument(vscode.Uri.parse(uri), new vscode.Position(start.line, start.character));
}

export async function showDocument(uri: vscode.Uri, at?: vscode.Position): Promise<void> {
  await vscode.window.showTextDocument(uri, { selection: at && new vscode.Range(at, at), viewColumn: textColumn() });
}

/** Where text opens: beside the report panel, never on top of it. */
export function textColumn(): vscode.ViewColumn {
  const { activeTabGroup, all } = vscode.window.tabGroups;
  const group = [activeTabGroup, ...all].find(({ activeTab }) => !(activeTab?.input instanceof vscode.TabInputWebview));
  return group?.viewColumn ?? vscode.ViewColumn.Beside;
}
