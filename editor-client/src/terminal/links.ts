/** Turns an error line in the terminal into a link to its diagnosis. */

import * as vscode from "vscode";
import type { TerminalLink } from "../protocol";
import type { Server } from "../server/server";

class IncidentLink extends vscode.TerminalLink {
  readonly incident: string;

  constructor({ start, length, tooltip, incident }: TerminalLink) {
    super(start, length, tooltip);
    this.incident = incident;
  }
}

export function registerTerminalLinks(server: Server): vscode.Disposable {
  const provider: vscode.TerminalLinkProvider<IncidentLink> = {
    async provideTerminalLinks({ line }) {
      if (server.report.incidents.length === 0) return [];
      const link = await server.request("firstfault/terminalLink", { line });
      return link ? [new IncidentLink(link)] : [];
    },
    async handleTerminalLink({ incident }) {
      await vscode.commands.executeCommand("firstfault.showReport", incident);
    },
  };
  return vscode.window.registerTerminalLinkProvider(provider);
}
