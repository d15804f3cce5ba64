"""What the user asks of the back end: its options, Inductor's modes and PyTorch's settings."""

import dataclasses
import os
import warnings
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .. import _core, _program
from ._private import inductor_config
from ._tf32 import TF32

_MODES: dict[str, dict[str, bool]] = {
    "default": {},
    "reduce-overhead": {"cudagraphs": True},
    "max-autotune": {"cudagraphs": True, "max_autotune": True},
    "max-autotune-no-cudagraphs": {"max_autotune": True},
}
#: What Inductor's modes stand for. `torch.compile` takes no mode beside options.
_INDUCTOR_NAMES = {"triton.cudagraphs": "cudagraphs", "coordinate_descent_tuning": "max_autotune"}


@dataclass(frozen=True)
class Options:
    device: _program.Device = "cuda"
    math: _program.Math = "default"
    fallback: bool = True
    library: bool = True
    dump: str | Path | None = None
    cudagraphs: bool = False
    max_autotune: bool = False
    batch_invariant: bool = False
    fallback_random: bool = False

    @property
    def device_type(self) -> str:
        return "cpu" if self.device == "sim" else "cuda"

    def get_capability(self, device: torch.device) -> int:
        """Returns 90 for sm_90, and for fake tensors on a host that has no GPU."""
        if self.device == "sim":
            return _program.PLATFORMS["sim"].get_capability(0)
        if not torch.cuda.is_available():
            return 90
        major, minor = torch.cuda.get_device_capability(device)
        return 10 * major + minor


def _translate(given: Mapping[str, Any], ours: Container[str]) -> dict[str, Any]:
    """Takes Inductor's options too. Most steer code that we do not generate."""
    named = {_INDUCTOR_NAMES.get(name, name): value for name, value in given.items()}
    foreign = [name for name in named if name not in ours]
    if idle := foreign and sorted(inductor_config.get_config_copy().keys() & foreign):
        warnings.warn(f"mlir_fusion ignores Inductor's options {', '.join(idle)}", stacklevel=1)
    return {name: value for name, value in named.items() if name not in idle}


def parse_options(given: Mapping[str, Any], mode: str) -> Options:
    types = {field.name: field.type for field in dataclasses.fields(Options)}
    values: dict[str, Any] = {
        "fallback_random": bool(inductor_config.fallback_random),
        # No library promises that a row's bits are the same in every batch.
        "library": not given.get("batch_invariant"),
        **_program.choose("mode", mode, _MODES),
        **_translate(given, types),
    }
    for name, value in values.items():
        if _program.choose("an option", name, types) is bool and not isinstance(value, bool):
            raise ValueError(f"{name} must be True or False, found {value!r}")
    options = Options(**values)
    _program.choose("device", options.device, _program.PLATFORMS)
    _program.choose("math", options.math, _core.Math.__members__)
    if not isinstance(options.dump, str | os.PathLike | None):
        raise ValueError(f"dump must be the path of a folder, found {options.dump!r}")
    if options.batch_invariant and options.library:
        raise ValueError("library must be False with batch_invariant, found True")
    return options


@dataclass(frozen=True)
class Permissions:
    """What PyTorch's global settings allow."""

    atomics: bool
    tf32: TF32

    @staticmethod
    def read(options: Options) -> "Permissions":
        is_ordered = torch.are_deterministic_algorithms_enabled() or options.batch_invariant
        return Permissions(not is_ordered, TF32.read(options.device_type))
