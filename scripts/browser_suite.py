"""Runs the tests that scripts/test-browser has built, in Chromium.

usage: browser_suite.py FOLDER [PART_OF_A_NAME]...
"""

import re
import sys
import time
from pathlib import Path

from browser import Browser, BrowserError, chromium, served

LISTS = Path(__file__).parent.parent / "testing/conformance"
SUITES = ["conformance", "gridlane_ops"]
# These run a second time, in a worker, and a third on the interpreter.
ELSEWHERE = re.compile(r"^runtime::browser::")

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


def is_refusal(failure: str, features: str) -> bool:
    return any(f"lacks wgpu's {feature}" in failure for feature in features.split())


def run_suite(browser: Browser, address: str, suite: str, parts: list[str]) -> tuple[set[str], int]:
    """Gives all of its tests, and how many failed."""

    def load() -> list[str]:
        browser.visit(address)
        return sorted(browser.run(LOAD + "return suite.names();", suite))

    names, excused, refused = load(), listed("not-in-browser.txt"), listed("refused-on-wgpu.txt")
    counts = {"passed": 0, "lack a feature": 0, "cannot apply": 0, "failed": 0}
    for name in (name for name in names if not parts or any(part in name for part in parts)):
        test, device = name.rsplit("::", 1)
        is_elsewhere = bool(ELSEWHERE.match(test))
        if device != "wgpu" and not (is_elsewhere and device == "interpreter"):
            continue
        if test in excused:
            counts["cannot apply"] += 1
            continue
        start = time.monotonic()
        try:
            failure = browser.run(RUN, suite, name)
            if is_elsewhere and not failure:
                failure = browser.run(IN_WORKER, suite, name, LOAD + RUN)
        except BrowserError as error:
            failure = f"panic: {error}"
        complaints = "\n".join(browser.complaints())
        if failure and failure.startswith("panic"):
            load()
        if not failure and not complaints:
            counts["passed"] += 1
        elif not complaints and is_refusal(failure, refused.get(test, "")):
            counts["lack a feature"] += 1
        else:
            counts["failed"] += 1
            print(f"FAILED {name}\n{failure or ''}\n{complaints}"[:3000], flush=True)
        if (seconds := time.monotonic() - start) > 5:
            print(f"{name} took {seconds:.0f} s", flush=True)
    print(f"{suite}: " + ", ".join(f"{count} {what}" for what, count in counts.items()), flush=True)
    return {name.rsplit("::", 1)[0] for name in names}, counts["failed"]


def main() -> None:
    folder, parts = Path(sys.argv[1]), sys.argv[2:]
    with served(folder) as address, chromium() as browser:
        outcomes = [run_suite(browser, address, suite, parts) for suite in SUITES]
    if unknown := set(listed("not-in-browser.txt")).difference(*(tests for tests, _ in outcomes)):
        sys.exit(f"error: not-in-browser.txt names no test with {sorted(unknown)}")
    if failed := sum(failed for _, failed in outcomes):
        sys.exit(f"error: {failed} tests failed")


if __name__ == "__main__":
    main()
