"""Compare the sets of `gridlane-compare` with two OpenCL runtimes, ISPC and rayon."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

from commands import Command, output_of
from figures import (
    Table,
    best_medians,
    compile_ms,
    geometric_means,
    print_means,
    print_table,
    report_costs,
)
from peers import HERE, PEERS, build_ispc, install_ispc, install_opencl, ispc_target, ispc_version
from turns import Runs, take_turns

LANES = (8, 16)
RATIOS = ["vs_best", "vs_rayon"]

Sets = dict[str, list[str]]


class Summary(TypedDict):
    kernels: Table
    means: dict[str, float]
    lowest: dict[str, str]
    compile_ms: float


def select(harness: Path, sets: list[str], kernels: list[str]) -> Sets:
    """The named kernels of the named sets. No names means all."""
    known: Sets = json.loads(output_of([harness, "--list"]))
    for name in sets:
        if name not in known:
            raise SystemExit(f"no set is called {name}; choose from {', '.join(known)}")
    known = {name: known[name] for name in sets or known}
    choices = [kernel for members in known.values() for kernel in members]
    for name in kernels:
        if name not in choices:
            raise SystemExit(f"no kernel is called {name}; choose from {', '.join(choices)}")
    chosen = {name: [k for k in known[name] if k in (kernels or choices)] for name in known}
    return {name: members for name, members in chosen.items() if members}


def summarise(runs: Runs) -> Summary:
    table = best_medians(runs)
    for row in table.values():
        row["ispc"] = min(row.pop(f"ispc{lanes}") for lanes in LANES)
        row["vs_best"] = min(row["intel"], row["pocl"], row["ispc"]) / row["ours"]
        row["vs_rayon"] = row["rayon"] / row["ours"]
    return {
        "kernels": table,
        "means": geometric_means(table, RATIOS),
        "lowest": {r: min((row[r], kernel) for kernel, row in table.items())[1] for r in RATIOS},
        "compile_ms": min(map(compile_ms, runs["ours"])),
    }


def print_summary(name: str, summary: Summary) -> None:
    table = summary["kernels"]
    print(f"set {name}")
    print_table(table)
    print_means(summary["means"], len(next(iter(table.values()))) - len(RATIOS))
    for ratio, kernel in summary["lowest"].items():
        print(f"lowest {ratio}: {kernel} {table[kernel][ratio]:.2f}")
    print(f"our cold compile, ms, geometric mean: {summary['compile_ms']:.0f}\n")


def compare(harness: Path, sets: Sets, rounds: int, as_json: bool) -> None:
    install_opencl()
    ispc, targets = install_ispc(), {lanes: ispc_target(lanes) for lanes in LANES}
    sources = [HERE / "src" / name / f"{kernel}.ispc" for name in sets for kernel in sets[name]]
    opencl: Command = ["env", f"OPENCL_DYLIB_PATH={PEERS / 'lib/libOpenCL.so.1'}", harness]
    commands: dict[str, Command] = {
        "ours": [harness, "gridlane"],
        "rayon": [harness, "rayon"],
        "intel": [*opencl, "intel"],
        "pocl": [*opencl, "pocl"],
    }
    with TemporaryDirectory() as folder:
        for lanes, target in targets.items():
            library = build_ispc(ispc, sources, target, Path(folder))
            commands[f"ispc{lanes}"] = [harness, f"ispc:{library}"]
        summaries = {name: summarise(take_turns(commands, rounds, [sets[name]])) for name in sets}
    about = f"{ispc_version(ispc)}, the better of {' and '.join(targets.values())}"
    if as_json:
        print(json.dumps({"sets": summaries, "ispc": about}))
        return
    for name, summary in summaries.items():
        print_summary(name, summary)
    print(f"vs_best is against the best of intel, pocl and ispc. ISPC is {about}")


def costs(harness: Path, sets: Sets, rounds: int, as_json: bool) -> None:
    commands: dict[str, Command] = {
        "ours": [harness, "gridlane"],
        "unchecked": [harness, "unchecked"],
    }
    turns = [[kernel] for members in sets.values() for kernel in members]
    report_costs(take_turns(commands, rounds, turns), as_json)
