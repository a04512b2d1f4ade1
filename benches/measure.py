"""Timing commands, and printing the ratios."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Command:
    arguments: Sequence[str]
    # Runs before each timed run, and is not timed.
    prepare: Callable[[], object] = lambda: None

    def seconds(self) -> float:
        self.prepare()
        began = time.perf_counter()
        run(*self.arguments)
        return time.perf_counter() - began

    def peak_megabytes(self) -> float:
        self.prepare()
        run("/usr/bin/time", "--format=%M", "--output=/tmp/peak", *self.arguments)
        return int(Path("/tmp/peak").read_text()) * 1024 / 1e6


def run(*arguments: str) -> None:
    """A command that fails would be fast for the wrong reason, so it ends the benchmark."""
    subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)


def medians(first: Command, second: Command, runs: int) -> tuple[float, float]:
    """Takes turns, so that a slow spell of the machine hits both."""
    pairs = [(first.seconds(), second.seconds()) for _ in range(runs)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def report(job: str, own: float, base: float, unit: str, target: float) -> None:
    ratio = own / base
    verdict = "met" if ratio <= target else "MISSED"
    figures = f"{own:9.1f} / {base:9.1f} {unit:2} = {ratio:5.2f}x"
    print(f"{job:52} {figures}   at most {target:g}x: {verdict}", flush=True)


def compare(job: str, own: Command, peer: Command, runs: int, target: float) -> None:
    own_seconds, peer_seconds = medians(own, peer, runs)
    report(job, own_seconds * 1000, peer_seconds * 1000, "ms", target)
