"""Checks the built page of examples/web: its size, its picture when stirred, and its messages.

usage: browser_example.py FOLDER      It leaves screenshot.png there.
"""

import gzip
import sys
import time
from pathlib import Path

from browser import Browser, chromium, served

MOST_BYTES = 1.5 * 2**20
PATIENCE_SECONDS = 120


def await_status(browser: Browser, wanted: str) -> None:
    end = time.monotonic() + PATIENCE_SECONDS
    script = "return document.querySelector('#status').textContent;"
    while wanted not in (status := browser.run(script)):
        if time.monotonic() > end:
            sys.exit(f"error: the page says `{status}`, and not `{wanted}`")
        time.sleep(0.1)
    print(status)


def main() -> None:
    folder = Path(sys.argv[1])
    size = len(gzip.compress((folder / "web_bg.wasm").read_bytes()))
    print(f"The module has {size / 2**20:.2f} MiB, compressed.")
    if size >= MOST_BYTES:
        sys.exit("error: it should have under 1.5 MiB")
    with served(folder) as address:
        with chromium() as browser:
            browser.visit(address)
            await_status(browser, "ms a frame")
            still = browser.screenshot("canvas")
            if browser.screenshot("canvas") != still:
                sys.exit("error: the picture changes before it is stirred")
            browser.drag([(200 + 25 * nth, 450 + 20 * abs(nth - 8) - 100) for nth in range(16)])
            (folder / "screenshot.png").write_bytes(browser.screenshot("body"))
            if browser.screenshot("canvas") == still:
                sys.exit("error: stirring does not change the picture")
            if complaints := browser.complaints():
                sys.exit(f"error: {complaints}")
            context = "document.querySelector('canvas').getContext('webgpu')"
            browser.run(f"{context}.getConfiguration().device.destroy();")
            await_status(browser, "The GPU was lost")
        with chromium(has_webgpu=False) as browser:
            browser.visit(address)
            await_status(browser, "no WebGPU")


if __name__ == "__main__":
    main()
