"""Serves a folder on the loopback address, and drives headless Chromium through ChromeDriver."""

import base64
import functools
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

# Whatever a command or a script gives.
Json: TypeAlias = Any

LOOPBACK = "127.0.0.1"
SCRIPT_SECONDS = 600
QUIET = [
    "--headless",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=800,900",
]
WEBGPU = [
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--enable-features=Vulkan",
    "--use-vulkan=swiftshader",
    "--use-angle=swiftshader",
    "--disable-gpu-watchdog",
]


class BrowserError(Exception):
    """ChromeDriver refused a command, or the page crashed."""


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """Gives the folder's address."""
    handler = functools.partial(Files, directory=str(folder))
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}"
        server.shutdown()


class Browser:
    def __init__(self, address: str) -> None:
        self.address = address
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def command(self, path: str, body: object = None, method: str | None = None) -> Json:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.address + path, data, method=method)
        try:
            with self.opener.open(request, timeout=SCRIPT_SECONDS + 30) as response:
                return json.load(response)["value"]
        except urllib.error.HTTPError as error:
            raise BrowserError(json.load(error)["value"]["message"]) from None

    def visit(self, url: str) -> None:
        self.command("/url", {"url": url})

    def run(self, body: str, *args: object) -> Json:
        """Runs the body of an async function, which has its arguments in `args`."""
        script = f"return (async (...args) => {{ {body} }})(...arguments)"
        return self.command("/execute/sync", {"script": script, "args": args})

    def drag(self, points: Sequence[tuple[int, int]]) -> None:
        moves = [{"type": "pointerMove", "x": x, "y": y, "duration": 100} for x, y in points]
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        mouse = {"type": "pointer", "id": "mouse", "actions": [moves[0], down, *moves[1:], up]}
        self.command("/actions", {"actions": [mouse]})

    def screenshot(self, selector: str) -> bytes:
        found = self.command("/element", {"using": "css selector", "value": selector})
        (element,) = found.values()
        return base64.b64decode(self.command(f"/element/{element}/screenshot"))

    def complaints(self) -> list[str]:
        """What the browser itself has logged about WebGPU since the last call."""
        entries = self.command("/se/log", {"type": "browser"})
        return [entry["message"] for entry in entries if entry["source"] == "rendering"]


@contextmanager
def chromium(*, has_webgpu: bool = True) -> Iterator[Browser]:
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    flags = QUIET + (WEBGPU if has_webgpu else ["--disable-gpu"])
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    wanted = {
        "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
        "goog:loggingPrefs": {"browser": "WARNING"},
        "timeouts": {"script": SCRIPT_SECONDS * 1000},
    }
    with subprocess.Popen(["chromedriver", f"--port={port}", "--silent"]) as driver:
        try:
            browser = Browser(f"http://{LOOPBACK}:{port}")
            while driver.poll() is None and not is_listening(port):
                time.sleep(0.05)
            session = browser.command("/session", {"capabilities": {"alwaysMatch": wanted}})
            browser.address += f"/session/{session['sessionId']}"
            try:
                yield browser
            finally:
                browser.command("", method="DELETE")
        finally:
            driver.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
