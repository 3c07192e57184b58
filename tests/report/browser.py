"""Headless Chromium, driven over a pipe with its DevTools protocol."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
    "--window-size=1360,1000",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Page:
    def __init__(self, pipe):
        self.events = []
        self._pipe, self._unread, self._session = pipe, b"", {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        request = {"id": 1, "method": method, "params": params, **self._session}
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._receive()):
            pass
        return message["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=Path(path).as_uri())
        while not self.heard("Page.loadEventFired"):
            self._receive()

    def evaluate(self, script):
        reply = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._pipe.recv(1 << 20)
            assert data, "Chromium has gone"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]


@contextmanager
def browser(profile):
    ours, theirs = socket.socketpair()
    # Chromium reads descriptor 3 and writes to 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4<&0', "sh", CHROMIUM, *_FLAGS, f"--user-data-dir={profile}"]
    with ours, subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL) as process:
        theirs.close()
        ours.settimeout(120)
        try:
            yield Page(ours)
        finally:
            process.terminate()
