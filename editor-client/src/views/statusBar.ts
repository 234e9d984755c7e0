/** The status bar item. */

import * as vscode from "vscode";
import type { Server } from "../server/server";
import { describeStatus } from "./status";

export function registerStatusBar(server: Server): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  item.name = "firstfault";
  const draw = (): void => {
    const { text, tooltip, command, alarm } = describeStatus(server.state, server.report);
    item.text = text;
    item.tooltip = tooltip;
    item.command = { title: item.text, command: command[0], arguments: command.slice(1) };
    item.backgroundColor = alarm && new vscode.ThemeColor(`statusBarItem.${alarm}Background`);
  };
  draw();
  item.show();
  return vscode.Disposable.from(item, server.onDidChange(draw));
}
