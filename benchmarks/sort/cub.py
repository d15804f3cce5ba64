"""Runs `cub::DeviceRadixSort::SortPairs`, host code and kernels, on the simulator."""

import ctypes
import shutil
from ctypes import byref, c_size_t
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from utils import harness
from utils.harness import Array

from ..device import Device
from ..workload import Spec
from .outcome import Outcome


def _build(folder: Path) -> tuple[ctypes.CDLL, bytes]:
    """Returns the host's code, and the kernels as PTX."""
    simulator = Path(shutil.which("fusion-compile") or "").parent.parent / "lib/libfusion_sim.so"
    sources = [Path(__file__).with_name(name) for name in ("Cub.cu", "Runtime.cpp")]
    flags = "-std=c++17", "-arch=compute_90", "-shared", "-Xcompiler=-fPIC", "-cudart=none"
    outputs = "--keep", f"--keep-dir={folder}", "-o", folder / "cub.so"
    harness.call("nvcc", *flags, "-cudadevrt=none", *sources, simulator, *outputs)
    return ctypes.CDLL(str(folder / "cub.so")), (folder / "Cub.ptx").read_bytes()


class Cub:
    def __init__(self, options: str) -> None:
        self._device = Device(simulated=True)
        self._device.configure_simulator(options)
        with TemporaryDirectory() as folder:
            self._library, ptx = _build(Path(folder))
        self._library.takeFilledBytes.restype = c_size_t
        self._call("loadKernels", ptx)

    def _call(self, name: str, *arguments: Any) -> None:
        self._device.check(name, getattr(self._library, name)(*arguments))

    def sort(self, keys: Array, element: str) -> Outcome:
        positions = np.arange(keys.size, dtype=np.int32)
        specs = [Spec(array.shape, array.dtype) for array in (keys, keys, positions, positions)]
        with self._device as device:
            tensors = [device.allocate(spec.bytes) for spec in specs]
            device.upload(tensors[0], keys)
            device.upload(tensors[2], positions)
            size = c_size_t()
            arguments = byref(size), *tensors, keys.size
            self._call(f"sort_{element}", None, *arguments)
            self._call(f"sort_{element}", device.allocate(size.value), *arguments)
            device.synchronize()
            values, order = map(device.download, tensors[1::2], specs[1::2])
            return Outcome(values, order, device.take_report(), self._library.takeFilledBytes())
