"""Measures each workload at full size on the simulator, and holds it to the limits.

These are the conditions for running at the speed of memory, not timings.
docs/reference/performance.md says how each figure is obtained.
"""

import math
import multiprocessing
import os
import shutil
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from utils import harness
from utils.harness import CACHED_BYTES, Report

from . import sass
from .device import Call, Device, compile_program
from .workload import Spec, Workload

# An H100's 132 SMs issue 128 lanes and 16 MUFU results a cycle, at 1.83 GHz against 3.0 TB/s.
MULTIPROCESSORS = 132
INSTRUCTIONS_PER_BYTE = 10.3
MUFU_PER_BYTE = 1.29

#: A launch with less of the traffic, or a type with fewer of the bytes, is incidental.
SIGNIFICANT_SHARE = 0.1
#: The simulator's own limit on a warp's instructions.
DEFAULT_WATCHDOG = 1_000_000_000
#: How many workloads are disassembled together.
BATCH_WORKLOADS = 16

Figures = dict[str, float]


@dataclass(frozen=True)
class Column:
    heading: str
    format: str
    is_floor: bool = False


COLUMNS = {
    "kernels": Column("Kernels", ".0f"),
    "traffic": Column("Traffic", ".3f"),
    "registers": Column("Registers", ".0f"),
    "local_bytes": Column("Local bytes", ".0f"),
    "wide_share": Column("16-byte", ".1%", is_floor=True),
    "sector_use": Column("Sector use", ".1%", is_floor=True),
    "bank_conflicts": Column("Conflicts", ".0f"),
    "kib_in_flight": Column("KiB in flight", ".0f", is_floor=True),
    "issue_share": Column("Issue", ".1%"),
    "mufu_share": Column("MUFU", ".1%"),
    "fences": Column("Fences", ".1f"),
    "costly_fences": Column("Costly fences", ".1f"),
}


def limits(workload: Workload) -> Figures:
    result: Figures = {"kernels": workload.kernels, "local_bytes": 0, "bank_conflicts": 0}
    result |= {"costly_fences": 0}
    if workload.wide_accesses:
        result |= {"wide_share": 0.95, "sector_use": 0.95}
    if workload.traffic is not None:
        result |= {"traffic": workload.traffic, "kib_in_flight": 32}
        result |= {"issue_share": 0.6, "mufu_share": 0.6}
    return result


@cache
def simulator() -> Device:
    return Device(simulated=True)


def find_ptx(program: bytes, kernel: str) -> str:
    """Returns the module that defines a kernel. A program file has its strings between NULs."""
    return next(t for t in program.split(b"\0") if f".entry {kernel}(".encode() in t).decode()


def _access_figures(launches: list[Report], tensors: Mapping[int | None, Spec]) -> Figures:
    """Returns the widest type's share of 16-byte accesses, and narrower types' use of sectors."""
    totals: Counter[int] = Counter()
    for spec in tensors.values():
        totals[spec.dtype.itemsize] += spec.bytes
    widest = max(size for size in totals if totals[size] >= SIGNIFICANT_SHARE * totals.total())
    large = min(CACHED_BYTES, max(spec.bytes for spec in tensors.values()))

    widths: Counter[str] = Counter()
    narrow_asked = narrow_moved = 0
    for buffer in (b for launch in launches for b in harness.counters(launch)["buffers"]):
        tensor = tensors.get(buffer["address"])
        if tensor is None or tensor.bytes < large:
            continue
        asked = Counter(buffer["read_by_width"]) + Counter(buffer["written_by_width"])
        if tensor.dtype.itemsize == widest:
            widths += asked
        elif tensor.dtype.itemsize < widest:
            narrow_asked += asked.total()
            narrow_moved += buffer["read"] + buffer["written"]
    figures = {"wide_share": widths["16"] / max(widths.total(), 1)}
    return figures | ({"sector_use": narrow_asked / narrow_moved} if narrow_moved else {})


def _resident_threads(launch: Report) -> float:
    blocks = min(launch["blocks_per_sm"], math.prod(launch["grid"]) / MULTIPROCESSORS)
    return float(blocks * math.prod(launch["block"]))


@dataclass
class Run:
    launches: list[Report]
    #: The module and the name of each launch's kernel.
    kernels: list[tuple[str, str]]
    tensors: Mapping[int | None, Spec]


def simulate(workload: Workload, watchdog: int = DEFAULT_WATCHDOG) -> Run:
    """Runs a sample of each launch's blocks. Large float inputs are left as zeros.

    `watchdog` is how many instructions a warp may run.
    """
    program = compile_program(workload, workload.arch)
    # While tables are only sampled, their gaps can pass for very long runs.
    tables = _find_tables(_sample(workload, program, [])) if workload.makes_tables else []
    return _sample(workload, program, tables, watchdog)


def _find_tables(run: Run) -> list[str]:
    """Names the launches that read no float argument and come before one that does.

    Later ones may take indices from them, and would skip their work if a sample left those unset.
    """
    floats = {address for address, spec in run.tensors.items() if not spec.high}
    is_data = [any(b["address"] in floats for b in k["buffers"]) for k in run.launches]
    return [
        launch["name"]
        for number, launch in enumerate(run.launches)
        if "sampled" in launch and not is_data[number] and any(is_data[number:])
    ]


def _sample(
    workload: Workload, program: bytes, whole: list[str], watchdog: int = DEFAULT_WATCHDOG
) -> Run:
    arrays = [
        None if spec.bytes >= CACHED_BYTES and not spec.high else spec.generate(seed)
        for seed, spec in enumerate(workload.inputs)
    ]
    with simulator() as device:
        blocks = f"blocks=spread:{workload.samples} whole={','.join(whole)} watchdog={watchdog}"
        device.configure_simulator(f"checks=none {blocks} ptxas={shutil.which('ptxas')}")
        call = Call(device, device.load(program), workload, arrays)
        call.enqueue()
        device.synchronize()
        launches = device.take_report()["kernels"]
    kernels = [(find_ptx(program, launch["name"]), launch["name"]) for launch in launches]
    return Run(launches, kernels, call.tensors)


def profile(runs: list[Run]) -> list[list[sass.Profile]]:
    """Returns a profile of each launch of each run."""
    kernels = list(dict.fromkeys(kernel for run in runs for kernel in run.kernels))
    code = dict(zip(kernels, sass.disassemble(kernels) if kernels else [], strict=True))
    return [
        [sass.profile(code[k], launch) for k, launch in zip(run.kernels, run.launches, strict=True)]
        for run in runs
    ]


def _fence_figures(launches: list[Report], profiles: list[sass.Profile]) -> Figures:
    """Counts for each warp. A cluster must wait once for its blocks to start, which empties L1."""
    fences, costly = [], []
    for launch, profile in zip(launches, profiles, strict=True):
        warps, is_cluster = sass.count_warps(launch), math.prod(launch["cluster"]) > 1
        past_start = profile.fences - profile.first_invalidations
        fences.append(profile.fences / warps)
        costly.append((past_start if is_cluster else profile.fences_in_loops) / warps)
    return {"fences": max(fences), "costly_fences": max(costly)}


def measure(workload: Workload, run: Run, profiles: list[sass.Profile]) -> Figures:
    launches = run.launches
    moved = [harness.traffic({"kernels": [launch]}) for launch in launches]
    in_flight = [
        profile.bytes_in_flight * _resident_threads(launch)
        for launch, profile, part in zip(launches, profiles, moved, strict=True)
        # A launch that only fills memory waits for nothing.
        if profile.bytes_in_flight and part >= min(SIGNIFICANT_SHARE * sum(moved), max(moved))
    ]
    return {
        "kernels": len(launches),
        "traffic": sum(moved) / workload.bytes,
        "registers": max(launch["registers"] for launch in launches),
        "local_bytes": max(launch["stack_bytes"] for launch in launches),
        **_access_figures(launches, run.tensors),
        "bank_conflicts": sum(harness.counters(k)["shared"]["bank_conflicts"] for k in launches),
        "kib_in_flight": min(in_flight, default=0) / 1024,
        "issue_share": sum(p.instructions for p in profiles) / sum(moved) / INSTRUCTIONS_PER_BYTE,
        "mufu_share": sum(p.mufu for p in profiles) / sum(moved) / MUFU_PER_BYTE,
        **_fence_figures(launches, profiles),
    }


def _try_simulate(workload: Workload) -> Run | str:
    try:
        return simulate(workload)
    except harness.ToolError as error:
        return str(error)


def _measure_all(workloads: list[Workload], pool: ProcessPoolExecutor) -> Iterator[Figures | str]:
    """Yields each workload's figures, or why it has none."""
    runs = zip(workloads, pool.map(_try_simulate, workloads), strict=True)
    while batch := list(islice(runs, BATCH_WORKLOADS)):
        profiles = iter(profile([run for _, run in batch if isinstance(run, Run)]))
        for workload, run in batch:
            yield run if isinstance(run, str) else measure(workload, run, next(profiles))


def _misses(figures: Figures, bounds: Figures) -> Iterator[str]:
    for key in figures.keys() & bounds.keys():
        if figures[key] < bounds[key] if COLUMNS[key].is_floor else figures[key] > bounds[key]:
            yield key


def _row(name: str, cells: list[str]) -> str:
    padded = (
        cell.rjust(max(len(c.heading), 7)) for cell, c in zip(cells, COLUMNS.values(), strict=True)
    )
    return f"| {name:32} | {' | '.join(padded)} |"


def process_pool() -> ProcessPoolExecutor:
    """A kernel's fault ruins its CUDA context, so each workload gets a process of its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return ProcessPoolExecutor(len(os.sched_getaffinity(0)), context, max_tasks_per_child=1)


def print_table(workloads: list[Workload]) -> list[str]:
    """Prints a Markdown table, with a star on each figure that misses its limit.

    Returns the misses that exceptions.toml does not allow, and the exceptions that are not needed.
    """
    exceptions = tomllib.loads(Path(__file__).with_name("exceptions.toml").read_text())
    print(_row("Workload", [column.heading for column in COLUMNS.values()]))
    print(_row("---", ["--:"] * len(COLUMNS)), flush=True)
    problems = []
    with process_pool() as pool:
        for workload, figures in zip(workloads, _measure_all(workloads, pool), strict=True):
            if isinstance(figures, str):
                problems.append(f"{workload.name}: {figures}")
                continue
            misses = set(_misses(figures, limits(workload)))
            text = {key: format(value, COLUMNS[key].format) for key, value in figures.items()}
            cells = [text.get(key, "") + ("*" if key in misses else " ") for key in COLUMNS]
            print(_row(workload.name, cells), flush=True)

            allowed = exceptions.get(workload.name, {})
            bounds = limits(workload) | allowed
            problems += [
                f"{workload.name}: {key} is {text[key]}, past {bounds[key]:{COLUMNS[key].format}}"
                for key in sorted(_misses(figures, bounds))
            ]
            problems += [
                f"{workload.name}: {key} meets its limit, so remove the exception"
                for key in allowed.keys() - misses
            ]
    return problems
