"""What one sort gave, and what it moved on the simulator."""

from dataclasses import dataclass

import numpy as np

from utils import harness
from utils.harness import Array, Report


@dataclass(frozen=True)
class Outcome:
    values: Array
    positions: Array
    report: Report
    #: What the driver filled, which no launch counts.
    filled: int = 0

    @property
    def launches(self) -> int:
        return len(self.report["kernels"])

    @property
    def moved(self) -> float:
        """The bytes to and from DRAM, for each key."""
        total = sum(float(kernel["estimate"]["dram_bytes"]) for kernel in self.report["kernels"])
        return (total + self.filled) / self.values.size

    @property
    def traffic(self) -> float:
        """The bytes of the sectors that warps asked for, for each key."""
        return (harness.traffic(self.report) + self.filled) / self.values.size

    @property
    def microseconds(self) -> float:
        return sum(float(kernel["estimate"]["microseconds"]) for kernel in self.report["kernels"])

    def is_stable_sort_of(self, keys: Array) -> bool:
        order = np.argsort(keys if keys.dtype.kind == "i" else np.float64(keys), kind="stable")
        return np.array_equal(self.positions, order) and np.array_equal(self.values, keys[order])
