"""Run other programs, and say what is running."""

import os
import subprocess
import sys
from pathlib import Path

Command = list[str | Path]


def output_of(command: Command, **variables: str) -> str:
    name = Path(command[0]).name
    environment = os.environ | variables
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    except OSError as error:
        raise SystemExit(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode:
        cause = done.stderr.strip()[-1000:] or f"status {done.returncode}"
        raise SystemExit(f"{name} failed: {cause}")
    return done.stdout


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
