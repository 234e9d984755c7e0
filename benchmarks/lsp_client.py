"""Just enough of an editor to time the language server."""

import json
import os
import queue
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

Message = dict[str, Any]
PATIENCE_SECONDS = 300


class Server:
    """A running `firstfault lsp`, with one workspace folder that it has finished reading."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.process = subprocess.Popen([binary.resolve(), "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.requests = 0
        threading.Thread(target=self._receive, daemon=True).start()
        options = {"extensions": True, "settings": {"notifications": False}}
        self.request("initialize", {"rootUri": folder.as_uri(), "capabilities": {}, "initializationOptions": options})
        self.notify("initialized", {})
        self.report = self.request("firstfault/report", {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.notify("exit", {})
        self.process.wait()

    def _receive(self) -> None:
        assert self.process.stdout
        while header := self.process.stdout.readline():
            self.process.stdout.readline()
            self.messages.put(json.loads(self.process.stdout.read(int(header.split(b":")[1]))))

    def _send(self, message: Message) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def notify(self, method: str, params: Message) -> None:
        self._send({"method": method, "params": params})

    def request(self, method: str, params: Message) -> Any:
        self.requests += 1
        self._send({"id": self.requests, "method": method, "params": params})
        return self.wait_for(lambda message: message.get("id") == self.requests and "method" not in message)["result"]

    def wait_for(self, is_it: Callable[[Message], bool]) -> Message:
        while not is_it(message := self.messages.get(timeout=PATIENCE_SECONDS)):
            pass
        return message

    def wait_for_diagnostics(self, path: Path, are_they: Callable[[Message], bool]) -> None:
        self.wait_for(
            lambda message: (
                message.get("method") == "textDocument/publishDiagnostics"
                and message["params"]["uri"] == path.as_uri()
                and are_they(message["params"])
            )
        )

    def _proc(self, name: str) -> Path:
        return Path(f"/proc/{self.process.pid}/{name}")

    def _field(self, file: str, name: str) -> int:
        return int(self._proc(file).read_text().split(f"{name}:")[1].split()[0])

    def bytes_read(self) -> int:
        return self._field("io", "rchar")

    def peak_megabytes(self) -> float:
        return self._field("status", "VmHWM") / 1000

    def threads(self) -> int:
        return self._field("status", "Threads")

    def cpu_seconds(self) -> float:
        user, system = self._proc("stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def watches(self) -> int:
        return sum(descriptor.read_text().count("inotify wd:") for descriptor in self._proc("fdinfo").iterdir())
