"""Calls compiled workloads through the runtime's C interface, on a GPU or on the simulator."""

import ctypes
import json
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_void_p
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from utils import harness
from utils.harness import Array, Report

from .workload import Spec, Workload

_CUDA_ERROR_NOT_READY = 600
_DLPACK_CUDA = 2
_DLPACK_CODES = {
    "int8": 0,
    "int32": 0,
    "int64": 0,
    "float16": 2,
    "float32": 2,
    "bfloat16": 4,
    "float8_e4m3fn": 10,
}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_int64),
    )


def compile_program(workload: Workload, arch: str) -> bytes:
    with TemporaryDirectory() as folder:
        source, program = Path(folder, f"{workload.name}.mlir"), Path(folder, "program")
        source.write_text(workload.mlir)
        harness.call("fusion-compile", source, f"--arch={arch}", "-o", program)
        return program.read_bytes()


class Device(ExitStack):
    """Device 0, whose context is current. Leaving a `with` block frees what was made in it."""

    def __init__(self, simulated: bool) -> None:
        super().__init__()
        libraries = Path(shutil.which("fusion-compile") or "").parent.parent / "lib"
        driver = str(libraries / "libfusion_sim.so") if simulated else "libcuda.so.1"
        self.simulated = simulated
        self._runtime = ctypes.CDLL(str(libraries / "libfusion_runtime.so"))
        self.handle, context = c_void_p(), c_void_p()
        self.runtime("fusionDeviceOpen", driver.encode(), 0, byref(self.handle))
        self.arch = f"sm_{self._runtime.fusionDeviceGetArch(self.handle)}"
        self._driver = ctypes.CDLL(driver)
        self.driver("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.driver("cuCtxSetCurrent", context)

    def runtime(self, name: str, *arguments: Any) -> None:
        function = getattr(self._runtime, name)
        function.restype = c_void_p
        if error := function(*arguments):
            self._runtime.fusionErrorGetMessage.restype = c_char_p
            raise harness.ToolError(self._runtime.fusionErrorGetMessage(c_void_p(error)).decode())

    def driver(self, name: str, *arguments: Any) -> None:
        self.check(name, getattr(self._driver, name)(*arguments))

    def check(self, name: str, status: int) -> None:
        if status:
            fault = self._simulator_text("fusionSimTakeFault") if self.simulated else ""
            raise harness.ToolError(f"{name} failed with CUDA error {status}. {fault}")

    def _simulator_text(self, name: str, *arguments: Any) -> str:
        function = getattr(self._driver, name)
        function.restype = c_char_p
        return str((function(*arguments) or b"").decode())

    def configure_simulator(self, options: str) -> None:
        if error := self._simulator_text("fusionSimConfigure", options.encode()):
            raise harness.ToolError(error)

    def take_report(self) -> Report:
        text = c_char_p()
        self._driver.fusionSimTakeReport(byref(text), None)
        return dict(json.loads(text.value or b""))

    @property
    def name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.driver("cuDeviceGetName", name, len(name), 0)
        return name.value.decode()

    def allocate(self, size: int) -> c_void_p:
        memory = c_void_p()
        self.driver("cuMemAlloc_v2", byref(memory), c_size_t(size))
        self.callback(self._driver.cuMemFree_v2, memory)
        return memory

    def upload(self, memory: c_void_p, array: Array) -> None:
        self.driver("cuMemcpyHtoD_v2", memory, c_void_p(array.ctypes.data), c_size_t(array.nbytes))

    def download(self, memory: c_void_p, spec: Spec) -> Array:
        array = np.empty(spec.shape, spec.dtype)
        self.driver("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), memory, c_size_t(spec.bytes))
        return array

    def has_reached(self, event: c_void_p) -> bool:
        """Any error but that of an event still to come is left for the next call to raise."""
        return bool(self._driver.cuEventQuery(event) != _CUDA_ERROR_NOT_READY)

    def synchronize(self) -> None:
        self.driver("cuCtxSynchronize")

    def load(self, program: bytes) -> c_void_p:
        handle = c_void_p()
        self.runtime("fusionProgramLoad", program, c_size_t(len(program)), byref(handle))
        self.callback(self._runtime.fusionProgramDestroy, handle)
        return handle

    def create_context(self, program: c_void_p) -> c_void_p:
        context = c_void_p()
        self.runtime("fusionContextCreate", program, None, self.handle, byref(context))
        self.callback(self._runtime.fusionContextDestroy, context)
        return context


class Call:
    """A workload bound to memory of its own. An input given as None is left unwritten."""

    def __init__(
        self, device: Device, program: c_void_p, workload: Workload, arrays: Sequence[Array | None]
    ) -> None:
        self._device, self._workload = device, workload
        self._context = device.create_context(program)
        #: What lies at each address.
        self.tensors: dict[int | None, Spec] = {}
        inputs = [self._bind("Argument", i, spec) for i, spec in enumerate(workload.inputs)]
        self._outputs = [
            inputs[i] if i < workload.in_place else self._bind("Result", i, spec)
            for i, spec in enumerate(workload.outputs)
        ]
        for memory, array in zip(inputs, arrays, strict=True):
            if array is not None:
                device.upload(memory, array)

        size = c_size_t()
        device.runtime("fusionContextGetWorkspaceSize", self._context, byref(size))
        if size.value:
            workspace = device.allocate(size.value)
            device.runtime("fusionContextSetWorkspace", self._context, workspace, size)

    def _bind(self, role: str, index: int, spec: Spec) -> c_void_p:
        memory, rank = self._device.allocate(spec.bytes), len(spec.shape)
        element = _DLPACK_CODES[spec.dtype.name], 8 * spec.dtype.itemsize, 1
        tensor = _DLTensor(memory, _DLPACK_CUDA, 0, rank, *element, (c_int64 * rank)(*spec.shape))
        name = f"fusionContextBind{role}"
        self._device.runtime(name, self._context, c_size_t(index), byref(tensor))
        self.tensors[memory.value] = spec
        return memory

    def enqueue(self) -> None:
        self._device.runtime("fusionContextRun", self._context, None)

    def results(self) -> list[Array]:
        self._device.synchronize()
        return list(map(self._device.download, self._outputs, self._workload.outputs))
