"""The figures and tables that every report is made of."""

import json
import statistics
from operator import truediv

from turns import Run, Runs

Table = dict[str, dict[str, float]]


def compile_ms(run: Run) -> float:
    costs = (max(times["first"] - times["median"], 0.1) for times in run["kernels"].values())
    return statistics.geometric_mean(costs)


def best_medians(runs: Runs) -> Table:
    return {
        kernel: {who: min(run["kernels"][kernel]["median"] for run in runs[who]) for who in runs}
        for kernel in runs["ours"][0]["kernels"]
    }


def print_table(table: Table) -> None:
    print(f"{'ms':12}" + "".join(f"{column:>12}" for column in next(iter(table.values()))))
    for kernel, row in table.items():
        print(f"{kernel:12}" + "".join(f"{value:12.2f}" for value in row.values()))


def geometric_means(table: Table, ratios: list[str]) -> dict[str, float]:
    return {
        ratio: statistics.geometric_mean(row[ratio] for row in table.values()) for ratio in ratios
    }


def print_means(means: dict[str, float], after_columns: int) -> None:
    label = "geometric mean (above 1: ours is faster)".ljust(12 + 12 * after_columns)
    print(label + "".join(f"{mean:12.2f}" for mean in means.values()))


def report_costs(runs: Runs, as_json: bool) -> None:
    """Timings drift by more than these costs, so each ratio is the median of the rounds' own."""
    table: Table = {}
    for kernel in runs["ours"][0]["kernels"]:
        times = {who: [run["kernels"][kernel]["median"] for run in runs[who]] for who in runs}
        row = table[kernel] = {who: statistics.median(times[who]) for who in runs}
        row["checks_cost"] = statistics.median(map(truediv, times["ours"], times["unchecked"]))
        if "one_core" in runs:
            row["cores_gain"] = statistics.median(map(truediv, times["one_core"], times["ours"]))
    if as_json:
        print(json.dumps({"kernels": table}))
        return
    print_table(table)
    checks = statistics.geometric_mean(row["checks_cost"] for row in table.values())
    print(f"checked over unchecked, geometric mean: {checks:.2f}")
