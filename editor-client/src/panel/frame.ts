/** What every webview of ours has around its content. */

import { type Html, html } from "./html";

export interface Assets {
  /** The only origin that the page may load from. */
  origin: string;
  style: string;
  script: string;
}

export function frame({ origin, style, script }: Assets, title: string, body: Html, bodyClass = ""): string {
  const policy = `default-src 'none'; style-src ${origin}; script-src ${origin}; base-uri 'none'; form-action 'none'`;
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="${policy}" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${title}</title>
        <link rel="stylesheet" href="${style}" />
      </head>
      <body class="${bodyClass}">
        ${body}
        <script src="${script}"></script>
      </body>
    </html>`.markup;
}
