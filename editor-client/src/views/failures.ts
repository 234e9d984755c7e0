/** The Failures view. */

import * as vscode from "vscode";
import { count } from "../format";
import type { Server } from "../server/server";
import { buildRows, type Row } from "./rows";
import { openIncidents } from "./status";

export function registerFailuresView(server: Server): vscode.Disposable {
  const view = vscode.window.createTreeView<Row>("firstfault.failures", {
    treeDataProvider: {
      onDidChangeTreeData: server.onDidChange,
      getChildren: (row) => row?.children ?? buildRows(server.report),
      getTreeItem: toTreeItem,
    },
  });
  const listener = server.onDidChange(() => {
    const open = openIncidents(server.report).length;
    const { hiddenJobs } = server.report;
    view.badge = { value: open, tooltip: count(open, "failure") };
    view.message = hiddenJobs > 0 ? `Not shown: ${count(hiddenJobs, "older job")}. See firstfault.maxJobs.` : undefined;
  });
  return vscode.Disposable.from(view, listener);
}

function toTreeItem(row: Row): vscode.TreeItem {
  const { None, Collapsed, Expanded } = vscode.TreeItemCollapsibleState;
  const [icon, colour] = row.icon;
  const item = new vscode.TreeItem(row.label, row.children.length === 0 ? None : row.expanded ? Expanded : Collapsed);
  item.id = `${row.kind}:${row.id}`;
  item.contextValue = row.kind;
  item.description = row.description;
  item.tooltip = row.tooltip;
  item.iconPath = new vscode.ThemeIcon(icon, colour === undefined ? undefined : new vscode.ThemeColor(colour));
  item.command = clickCommand(row);
  return item;
}

function clickCommand({ kind, id, location, children }: Row): vscode.Command | undefined {
  if (location) return { title: "Open", command: "firstfault.reveal", arguments: [location] };
  if (kind === "incident") return { title: "Show Report", command: "firstfault.showReport", arguments: [id] };
  if (kind === "job" && children.length === 0)
    return { title: "Open Log", command: "firstfault.openLog", arguments: [id] };
  return undefined;
}
