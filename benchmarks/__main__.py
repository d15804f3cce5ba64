"""Lists, prints and measures the workloads. The tools must be on the PATH."""

import argparse
import math
import re
import sys
from pathlib import Path

from . import suite, table, variants, versus_triton
from .estimate import table as estimate
from .products import suite as product_suite
from .products import table as product_table
from .sort import table as sort_table
from .sweep import ranking
from .workload import Workload


def _select(args: argparse.Namespace) -> list[Workload]:
    if not (workloads := suite.select(args.pattern, args.elements)):
        sys.exit(f"error: no workload's name matches '{args.pattern}'")
    return workloads


def _fail(problems: list[str]) -> None:
    if problems:
        sys.exit("\n".join(f"error: {problem}" for problem in problems))


def _list(args: argparse.Namespace) -> None:
    for workload in _select(args):
        print(f"{workload.name:32} {workload.bytes / 1e6:8.1f} MB  {workload.inputs[0].shape}")


def _print(args: argparse.Namespace) -> None:
    print("// -----\n".join(workload.mlir for workload in _select(args)), end="")


def _table(args: argparse.Namespace) -> None:
    _fail(table.print_table(_select(args)))


def _products(args: argparse.Namespace) -> None:
    if not (products := product_suite.select(args.pattern)):
        sys.exit(f"error: no product's name matches '{args.pattern}'")
    if args.print:
        print("// -----\n".join(product.mlir for product in products), end="")
    else:
        _fail(product_table.print_table(products))


def _inductor(args: argparse.Namespace) -> None:
    from .inductor import command  # It loads PyTorch, which the other commands do without.

    _fail(command.run(args))


def _memory(args: argparse.Namespace) -> None:
    from .inductor import peak

    _fail(peak.print_table(args.pattern))


def _sort(args: argparse.Namespace) -> None:
    elements, lengths = args.keys or sort_table.ELEMENTS, args.length or sort_table.LENGTHS
    _fail(sort_table.print_table(elements, lengths, args.dynamic))


def _sweep(args: argparse.Namespace) -> None:
    if not (cases := ranking.select(args.seed, args.count, args.least_mb * 1e6)):
        sys.exit(f"error: found no program that moves {args.least_mb} MB or more")
    if args.print:
        print("// -----\n".join(map(ranking.format_source, cases)), end="")
    else:
        _fail(ranking.print_ranking(cases))


def _variants(args: argparse.Namespace) -> None:
    seeds = range(args.seed, args.seed + args.count)
    if args.print:
        print("// -----\n".join(variants.draw(seed).mlir for seed in seeds), end="")
    else:
        _fail(variants.check_all(seeds, args.arch or variants.ARCHS, args.save_into))


def _estimate(args: argparse.Namespace) -> None:
    if args.refit:
        estimate.print_refit()
    else:
        _fail(estimate.print_table(args.pattern))


def _regex(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regex: {error}") from None


def _length(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= 1 << 30:
        raise argparse.ArgumentTypeError(f"a length is from 1 to 2^30, found '{text}'")
    return int(text)


def _add_inductor(command: argparse.ArgumentParser) -> None:
    command.add_argument("pattern", nargs="?", default="", type=_regex, help="a regex on names")
    command.add_argument(
        "--check", action="store_true", help="check results at small sizes instead"
    )
    command.add_argument("--chart", type=Path, help="an image file to draw the comparison in")
    command.add_argument("--dump", type=Path, help="a folder for each side's launches and code")
    cache = Path.home() / ".cache/mlir-fusion-inductor"
    command.add_argument("--cache", type=Path, default=cache, help="a folder for Inductor's side")
    command.set_defaults(action=_inductor)


def _add_products(command: argparse.ArgumentParser) -> None:
    command.add_argument("pattern", nargs="?", default="", type=_regex, help="a regex on names")
    command.add_argument("--print", action="store_true", help="print their IR, and run nothing")
    command.set_defaults(action=_products)


def _add_sort(command: argparse.ArgumentParser) -> None:
    command.add_argument("--keys", action="append", choices=sort_table.ELEMENTS, help="a type")
    command.add_argument("--length", action="append", type=_length, help="a number of keys")
    command.add_argument("--dynamic", action="store_true", help="compile ours for any length")
    command.set_defaults(action=_sort)


def _add_sweep(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0, help="the first seed; each is one program")
    command.add_argument("--count", type=int, default=200, help="how many programs to take")
    command.add_argument("--least-mb", type=float, default=0, help="skip those that move less")
    command.add_argument("--print", action="store_true", help="print their IR, and run nothing")
    command.set_defaults(action=_sweep)


def _add_variants(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0, help="the first seed; each is one program")
    command.add_argument("--count", type=int, default=100, help="how many programs to take")
    command.add_argument("--arch", action="append", help="in place of sm_80 and sm_90a")
    command.add_argument("--save-into", type=Path, help="a folder for those that fail")
    command.add_argument("--print", action="store_true", help="print their IR, and run nothing")
    command.set_defaults(action=_variants)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    commands = parser.add_subparsers(required=True)
    _add_inductor(commands.add_parser("inductor", help="compare whole graphs with torch.compile"))
    _add_products(commands.add_parser("products", help="measure matrix products and convolutions"))
    _add_sort(commands.add_parser("sort", help="compare the bytes of long sorts with CUB's"))
    _add_sweep(commands.add_parser("sweep", help="rank random programs against the roofline"))
    _add_variants(commands.add_parser("variants", help="check random variants of attention"))
    for name, action, summary in (
        ("list", _list, "list the workloads"),
        ("print", _print, "print their Fusion IR"),
        ("table", _table, "measure them on the simulator, and hold them to the limits"),
    ):
        command = commands.add_parser(name, help=summary)
        command.add_argument("pattern", nargs="?", default="", type=_regex, help="a regex on names")
        command.add_argument("--elements", type=int, default=math.inf, help="cut tensors to this")
        command.set_defaults(action=action)
    command = commands.add_parser("memory", help="find the peak memory of attention and a loss")
    command.add_argument("pattern", nargs="?", default="", type=_regex, help="a regex on names")
    command.set_defaults(action=_memory)
    command = commands.add_parser("estimate", help="compare the time estimate with published times")
    command.add_argument(
        "pattern", nargs="?", default="", type=_regex, help="a regex on names and kinds"
    )
    command.add_argument("--refit", action="store_true", help="fit its constants again instead")
    command.set_defaults(action=_estimate)
    command = commands.add_parser(
        "triton", help="compare instructions and compile time with Triton"
    )
    command.set_defaults(action=lambda _: sys.exit(versus_triton.compare()))
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
