/** The Failures view. */

import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { count } from "../format";
import type { Server } from "../server/server";
import { buildRows, type Row } from "./rows";
import { openIncidents } from "./status";

const THEME_SETTLES_MS = 1000;

export function registerFailuresView(server: Server): vscode.Disposable {
  let rows: Row[] = [];
  const rowsChanged = new vscode.EventEmitter<void>();
  const view = vscode.window.createTreeView<Row>("firstfault.failures", {
    treeDataProvider: {
      onDidChangeTreeData: rowsChanged.event,
      getChildren: (row) => row?.children ?? rows,
      getTreeItem: toTreeItem,
    },
  });
  const listener = server.onDidChange(() => {
    const open = openIncidents(server.report).length;
    const { hiddenJobs } = server.report;
    view.badge = { value: open, tooltip: count(open, "failure") };
    view.message = hiddenJobs > 0 ? `Not shown: ${count(hiddenJobs, "older job")}. See firstfault.maxJobs.` : undefined;

    // A click that lands during a refresh is lost, so refresh only for a change that shows.
    const latest = buildRows(server.report);
    if (isDeepStrictEqual(latest, rows)) return;
    rows = latest;
    rowsChanged.fire();
  });
  // VS Code reloads the tree itself when the theme changes, and that can leave a job without its children.
  const themeListener = vscode.window.onDidChangeActiveColorTheme(() => {
    setTimeout(() => {
      rowsChanged.fire();
    }, THEME_SETTLES_MS);
  });
  return vscode.Disposable.from(view, listener, themeListener, rowsChanged);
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
