"""Build our own programs."""

import json
from pathlib import Path

from commands import Command, output_of, progress

ROOT = Path(__file__).resolve().parents[2]


def build(package: str, *options: str | Path, **variables: str) -> Path:
    progress(f"building {package}")
    command: Command = ["cargo", "build", "--release", "--manifest-path", ROOT / "Cargo.toml"]
    command += ["-p", package, "--message-format=json-render-diagnostics", *options]
    messages = output_of(command, **variables)
    built = (json.loads(line).get("executable") for line in messages.splitlines())
    return Path(next(filter(None, built)))


def build_gridlane() -> Path:
    return build("gridlane-cli", "--bin", "gridlane")


def build_harness() -> Path:
    """Rayon gets the host's instructions too. Other flags would rebuild a shared folder."""
    folder = ROOT / "target/native"
    return build("gridlane-compare", "--target-dir", folder, RUSTFLAGS="-C target-cpu=native")
