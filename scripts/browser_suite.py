"""Runs the tests that scripts/test-browser has built, in Chromium.

usage: browser_suite.py FOLDER [PART_OF_A_NAME]...
"""

import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from browser import Browser, BrowserError, chromium, served

LISTS = Path(__file__).parent.parent / "testing/conformance"
SUITES = ["conformance", "gridlane_ops"]
# One alone leaves cores idle, as its page and its GPU process take turns.
BROWSERS = 2
# These run a second time, in a worker, and a third on the interpreter.
ELSEWHERE = re.compile(r"^runtime::browser::")
# These run under WebGPU's default limits too. So do others that are asked for by name.
ALSO_BARE = re.compile(r"^(runtime::browser|language::limits|wgpu)::")

LOAD = """
globalThis.suite = await import(`${location.origin}/${args[0]}.js`);
await suite.default();
"""
RUN = """
try { return await suite.run(args[1]); }
catch (error) { return `panic: ${globalThis.panic ?? error.stack}`; }
"""
IN_WORKER = """
const text = `onmessage = async ({data: args}) => postMessage(await (async () => {
    ${args[2]}
})())`;
const url = URL.createObjectURL(new Blob([text], {type: "text/javascript"}));
const worker = new Worker(url, {type: "module"});
worker.postMessage(args);
const outcome = await new Promise((done) => {
    worker.onmessage = ({data}) => done(data);
    worker.onerror = (error) => done(`the worker failed: ${error.message}`);
});
worker.terminate();
return outcome;
"""


def listed(file: str) -> dict[str, str]:
    """The first word of each line, and the rest."""
    lines = (LISTS / file).read_text().splitlines()
    pairs = (line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))
    return {name: reason for name, reason in pairs}


EXCUSED, REFUSED = listed("not-in-browser.txt"), listed("refused-on-wgpu.txt")


def test_of(name: str) -> str:
    """A name without its device."""
    return name.rsplit("::", 1)[0]


def is_refusal(failure: str, features: str) -> bool:
    return any(f"lacks wgpu's {feature}" in failure for feature in features.split())


class Page:
    """One suite's module, in one browser."""

    def __init__(self, browser: Browser, address: str, suite: str) -> None:
        self.browser, self.address, self.suite = browser, address, suite
        self.names = self.load()

    def load(self) -> list[str]:
        self.browser.visit(self.address)
        return sorted(self.browser.run(LOAD + "return suite.names();", self.suite))

    def run(self, name: str) -> str:
        """Runs a test, and gives its outcome."""
        test, start = test_of(name), time.monotonic()
        if test in EXCUSED:
            return "cannot apply"
        try:
            failure = self.browser.run(RUN, self.suite, name)
            if ELSEWHERE.match(test) and not failure:
                failure = self.browser.run(IN_WORKER, self.suite, name, LOAD + RUN)
        except BrowserError as error:
            failure = f"panic: {error}"
        complaints = "\n".join(self.browser.complaints())
        if failure and failure.startswith("panic"):
            self.load()
        if (seconds := time.monotonic() - start) > 5:
            print(f"{name} took {seconds:.0f} s", flush=True)
        if not failure and not complaints:
            return "passed"
        if not complaints and is_refusal(failure, REFUSED.get(test, "")):
            return "lack a feature"
        print(f"FAILED {name}\n{failure or ''}\n{complaints}"[:3000], flush=True)
        return "failed"


def is_chosen(name: str, parts: list[str]) -> bool:
    devices = ["wgpu"] + (["interpreter"] if ELSEWHERE.match(name) else [])
    if parts or ALSO_BARE.match(name):
        devices.append("wgpu_bare")
    return name.rsplit("::", 1)[1] in devices and any(part in name for part in parts or [""])


def run_tests(pages: list[Page], names: list[str]) -> Counter[str]:
    """Each page takes the next test when it is free."""
    waiting = iter(names)
    with ThreadPoolExecutor(len(pages)) as threads:
        counts = threads.map(lambda page: Counter(map(page.run, waiting)), pages)
        return sum(counts, Counter())


def main() -> None:
    folder, parts = Path(sys.argv[1]), sys.argv[2:]
    unknown, total = set(EXCUSED), Counter[str]()
    with served(folder) as address, ExitStack() as stack:
        browsers = [stack.enter_context(chromium()) for _ in range(BROWSERS)]
        for suite in SUITES:
            pages = [Page(browser, address, suite) for browser in browsers]
            counts = run_tests(pages, [name for name in pages[0].names if is_chosen(name, parts)])
            print(f"{suite}: " + ", ".join(f"{n} {what}" for what, n in counts.items()), flush=True)
            unknown -= set(map(test_of, pages[0].names))
            total += counts
    if unknown:
        sys.exit(f"error: not-in-browser.txt names no test with {sorted(unknown)}")
    if total["failed"]:
        sys.exit(f"error: {total['failed']} tests failed")
    if not total:
        sys.exit(f"error: no test has {parts} in its name")


if __name__ == "__main__":
    main()
