"""Let the contestants take turns, since timings drift."""

import json
from typing import NotRequired, TypedDict

from commands import Command, output_of, progress


class Run(TypedDict):
    """What each contestant prints."""

    kernels: dict[str, dict[str, float]]
    launch_us: NotRequired[float]


Runs = dict[str, list[Run]]


def take_turns(commands: dict[str, Command], rounds: int, turns: list[list[str]]) -> Runs:
    """In a round, every contestant runs with the first turn's arguments, then the next's."""
    runs: Runs = {who: [] for who in commands}
    for number in range(rounds):
        for turn in turns:
            for who, command in commands.items():
                progress(f"round {number + 1} of {rounds}: {who}")
                run: Run = json.loads(output_of([*command, *turn]))
                if len(runs[who]) == number:
                    runs[who].append(run)
                runs[who][number]["kernels"] |= run["kernels"]
    progress("")
    return runs
