"""Runs a sample of each drawn program's blocks on the simulator, and ranks the programs."""

import itertools
import math
import statistics
from dataclasses import dataclass

from utils import harness

from .. import table
from .programs import Draw, draw

#: The roofline: one launch, and the bytes at the best rate published for an H100.
LAUNCH_MICROSECONDS = 2.0
BYTES_PER_MICROSECOND = 3.07e6
#: A warp that runs more takes several milliseconds on a GPU, and far longer here.
MOST_WARP_INSTRUCTIONS = 2_000_000
#: The search for large programs gives up after this many small ones.
MOST_SKIPPED = 100_000
#: The summary counts the programs at or past each of these ratios.
THRESHOLDS = 1.3, 2, 3, 10


@dataclass(frozen=True)
class Estimate:
    kernels: int
    bytes: float
    #: Infinite if a warp ran past the limit.
    microseconds: float


def _estimate(seed: int) -> Estimate | str:
    """Returns the estimate, or the error that the program met."""
    try:
        launches = table.simulate(draw(seed).workload, MOST_WARP_INSTRUCTIONS).launches
    except harness.ToolError as error:
        is_late = "still looping" in str(error) or "did not finish" in str(error)
        return Estimate(0, 0, math.inf) if is_late else str(error)
    return Estimate(
        len(launches),
        harness.traffic({"kernels": launches}),
        sum(harness.counters(launch)["estimate"]["microseconds"] for launch in launches),
    )


def _ratio(case: Draw, estimate: Estimate) -> float:
    roofline = LAUNCH_MICROSECONDS + case.workload.bytes / BYTES_PER_MICROSECOND
    return estimate.microseconds / roofline


def format_source(case: Draw) -> str:
    """Returns the IR, under a command that runs it at the sizes drawn."""
    sizes = " ".join(
        f"--size=arg{number}={'x'.join(map(str, spec.shape))}"
        for number, spec in enumerate(case.workload.inputs)
    )
    command = f"fusion-run FILE --counters --sim='checks=none blocks=spread:4' {sizes}"
    return f"// Seed {case.seed}: {case.summary}\n// {command}\n{case.workload.mlir}"


def _print_table(results: list[tuple[Draw, Estimate]]) -> None:
    print("| Seed | Ratio | Estimated us | Least MB | Traffic | Kernels | Program |")
    print("|--:|--:|--:|--:|--:|--:|---|")
    for case, found in sorted(results, key=lambda result: -_ratio(*result)):
        least = case.workload.bytes
        cells = f"{_ratio(case, found):.2f} | {found.microseconds:.1f} | {least / 1e6:.1f}"
        cells += f" | {found.bytes / least:.2f} | {found.kernels}" if found.kernels else " | |"
        print(f"| {case.seed} | {cells} | {case.summary} |")


def _print_summary(ratios: list[float]) -> None:
    finite = [ratio for ratio in ratios if ratio < math.inf]
    print(f"\n{len(ratios)} programs, of which {len(ratios) - len(finite)} ran too long to finish")
    if finite:
        print(f"median ratio of the others: {statistics.median(finite):.2f}")
        print(f"geometric mean: {statistics.geometric_mean(finite):.2f}")
    for threshold in THRESHOLDS:
        print(f"at {threshold} times the roofline or worse: {sum(r >= threshold for r in finite)}")
    print("To see one: scripts/benchmark sweep --seed=SEED --count=1 --print")


def select(seed: int, count: int, least_bytes: float) -> list[Draw]:
    """Returns the first programs from `seed` on that must move `least_bytes` or more."""
    draws = map(draw, range(seed, seed + MOST_SKIPPED + count))
    large = (case for case in draws if case.workload.bytes >= least_bytes)
    return list(itertools.islice(large, max(count, 0)))


def print_ranking(cases: list[Draw]) -> list[str]:
    """Prints a Markdown table, worst first. Returns the errors of those that do not run."""
    with table.process_pool() as pool:
        outcomes = list(zip(cases, pool.map(_estimate, [c.seed for c in cases]), strict=True))
    results = [(case, found) for case, found in outcomes if isinstance(found, Estimate)]
    _print_table(results)
    _print_summary([_ratio(*result) for result in results])
    return [f"seed {c.seed} ({c.summary}): {why}" for c, why in outcomes if isinstance(why, str)]
