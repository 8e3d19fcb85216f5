"""Compare `gridlane bench` with two OpenCL runtimes and hand-written AVX2."""

import json
import os
from pathlib import Path

from chart import chart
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
from peers import HERE, PEERS, build_by_hand, install_opencl
from turns import Runs, take_turns


def medians_and_ratios(runs: Runs) -> Table:
    table = best_medians(runs)
    for row in table.values():
        row["vs_opencl"] = min(row["intel"], row["pocl"]) / row["ours"]
        if "by_hand" in runs:
            row["vs_by_hand"] = row["by_hand"] / row["ours"]
    return table


def report(runs: Runs, as_json: bool) -> None:
    table = medians_and_ratios(runs)
    ratios = [column for column in next(iter(table.values())) if column not in runs]
    means = geometric_means(table, ratios)
    launch = {who: min(run["launch_us"] for run in runs[who]) for who in ("ours", "intel", "pocl")}
    cold = {who: min(map(compile_ms, runs[who])) for who in ("ours", "pocl")}
    costs = {
        "launch_cost_vs_opencl": launch["ours"] / min(launch["intel"], launch["pocl"]),
        "compile_cost_vs_pocl": cold["ours"] / cold["pocl"],
    }
    if as_json:
        print(
            json.dumps({"kernels": table, "launch_us": launch, "compile_ms": cold} | means | costs)
        )
        return
    print_table(table)
    print_means(means, len(runs))
    for label, figures in (("launch, µs", launch), ("compile, ms", cold)):
        print(f"{label}: " + ", ".join(f"{who} {value:.2f}" for who, value in figures.items()))
    for name, cost in costs.items():
        print(f"{name} (below 1: ours is cheaper) {cost:.2f}")


def bench(gridlane: Path) -> Command:
    return [gridlane, "bench", "--device", "cpu", "--json"]


def compare(gridlane: Path, more: bool, rounds: int, as_json: bool, svg: Path | None) -> None:
    install_opencl()
    opencl: Command = [PEERS / "bin/python", HERE / "opencl_suite.py"]
    commands = {"ours": bench(gridlane)}
    if not more:
        commands["by_hand"] = [build_by_hand()]
    commands |= {"intel": [*opencl, "intel"], "pocl": [*opencl, "pocl"]}
    runs = take_turns(commands, rounds, [["--more"] if more else []])
    report(runs, as_json)
    if svg:
        svg.write_text(chart(medians_and_ratios(runs)))


def costs(gridlane: Path, more: bool, rounds: int, as_json: bool) -> None:
    ours, core = bench(gridlane), str(min(os.sched_getaffinity(0)))
    names = json.loads(output_of([*ours, "--small", *(["--more"] if more else [])]))["kernels"]
    commands: dict[str, Command] = {
        "ours": ours,
        "unchecked": [*ours, "--unchecked"],
        "one_core": ["taskset", "-c", core, *ours],
    }
    report_costs(take_turns(commands, rounds, [[name] for name in names]), as_json)
