"""Compare the CPU device's two engines, and a bundle, over every benchmark kernel."""

import json
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import Command
from figures import Table, best_medians, compile_ms, geometric_means, print_means, print_table
from turns import Runs, take_turns

RATIOS = ["speed", "bundled"]


def run_each_way(program: Command, rounds: int) -> Runs:
    with TemporaryDirectory() as folder:
        bundle = f"GRIDLANE_BUNDLE={folder}/all.kernels"
        llvm: Command = ["env", "GRIDLANE_CACHE=off", "GRIDLANE_CPU_ENGINE=llvm"]
        cranelift: Command = ["env", "GRIDLANE_CACHE=off", "GRIDLANE_CPU_ENGINE=cranelift"]
        take_turns({"making the bundle": [*llvm, bundle, *program]}, 1, [[]])
        commands = {
            "ours": [*llvm, *program],
            "cranelift": [*cranelift, *program],
            "bundle": [*cranelift, bundle, "GRIDLANE_BUNDLE_STRICT=1", *program],
        }
        return take_turns(commands, rounds, [[]])


def compare(gridlane: Path, harness: Path, rounds: int, as_json: bool) -> None:
    bench: Command = [gridlane, "bench", "--json", "--device", "cpu"]
    programs: list[Command] = [bench, [*bench, "--more"], [harness, "gridlane"]]
    table: Table = {}
    compiles: dict[str, list[float]] = {}
    for program in programs:
        runs = run_each_way(program, rounds)
        rows = best_medians(runs)
        table |= rows
        for who in runs:
            compiles.setdefault(who, []).extend([min(map(compile_ms, runs[who]))] * len(rows))
    for row in table.values():
        row["speed"] = row["ours"] / row["cranelift"]
        row["bundled"] = row["ours"] / row["bundle"]
    means = geometric_means(table, RATIOS)
    firsts = {who: statistics.geometric_mean(times) for who, times in compiles.items()}
    if as_json:
        print(json.dumps({"kernels": table, "means": means, "compile_ms": firsts}))
        return
    print_table(table)
    print_means(means, 3)
    speed, kernel = min((row["speed"], kernel) for kernel, row in table.items())
    print(f"lowest speed: {kernel} {speed:.2f}")
    print("compile, ms: " + ", ".join(f"{who} {time:.1f}" for who, time in firsts.items()))
    print("ours is LLVM; speed and bundled are Cranelift's and the bundle's speed over its")
