"""Runs scans on an NVIDIA GPU, one thread a lane, as source for Numba's CUDA compiler."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from gradless.arrays import IntArray
from gradless.core.checks import import_extra
from gradless.kernels.codegen.graph import Node
from gradless.kernels.codegen.scan import BLOCK, Arrays, Buffer, Scan, block_count, schedule
from gradless.kernels.runtime.cpu import Stage

# What launches a kernel, its buffers, and those that it writes.
_Compiled = tuple[Callable[..., None], list[Buffer], set[Buffer]]

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "lt": "<", "le": "<=", "eq": "=="}
_OPERATORS |= {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>"}

# Each block's sums, and then the sum of those, in a fixed order: atomics would not repeat.
SUMS_SOURCE = f"""
def block_sums(values, weights, sums, rows, power):
    i = cuda.grid(1)
    if i < len(sums):
        total = float32(0)
        for lane in range({BLOCK}):
            value = values[i * {BLOCK} + lane]
            total += weights[i // rows * {BLOCK} + lane] * (value * value if power == 2 else value)
        sums[i] = total

def row_sums(sums, totals):
    row = cuda.grid(1)
    if row < len(totals):
        total = float32(0)
        for i in range(row, len(sums), len(totals)):
            total += sums[i]
        totals[row] = total
"""


def cuda_source(scan: Scan, bits: int) -> tuple[str, list[Buffer]]:
    """Return the source of `kernel(lanes, *buffers)`, and its buffers."""
    scan = scan.rewritten()
    plan = schedule(scan)
    names: dict[Node, str] = {}

    def value(node: Node, varying: bool = True) -> str:
        text = f"float64({node.detail!r})" if node.kind == "real" else str(node.detail)
        text = names.get(node, text)
        narrow = varying and not node.varying and node.kind == "real"
        return f"float{bits}({text})" if narrow else text

    def statement(node: Node) -> str:
        args = [value(arg, node.varying or node.kind == "effect") for arg in node.args]
        if isinstance(node.detail, Buffer):
            array = f"buffer{plan.buffers.index(node.detail)}"
            if node.kind == "effect":
                stores = (f"{array}[{args[0]} + {i}] = {arg}" for i, arg in enumerate(args[1:]))
                return "; ".join(stores)
            text = f"{array}[{args[0]}]"
        else:
            text = _expression(node, args)
        names[node] = f"v{len(names)}"
        # Numba widens to 64 bits at the least excuse.
        convert = {"real": f"float{bits if node.varying else 64}", "word": "word", "bool": "bool"}
        return f"{names[node]} = {convert[node.kind]}({text})"

    def statements(nodes: list[Node]) -> list[str]:
        return [statement(node) for node in nodes if node.op != "constant"]

    body = statements(plan.once + plan.each_lane)
    body += [f"carried{i} = {value(node)}" for i, node in enumerate(scan.start)]
    body.append(f"for step in range({value(scan.steps)}):")
    loop = statements(plan.each_step)
    loop += [f"carried{i} = {value(node)}" for i, node in enumerate(scan.update)]
    body += [f"    {line}" for line in loop] + statements(plan.at_end)
    parameters = ", ".join(f"buffer{slot}" for slot in range(len(plan.buffers)))
    head = [f"def kernel(lanes, {parameters}):", "lane = cuda.grid(1)", "if lane >= lanes: return"]
    return "\n    ".join(head + body) + "\n", plan.buffers


def _expression(node: Node, args: list[str]) -> str:
    match node.op:
        case "lane" | "first":
            return "lane"
        case "step":
            return "step"
        case "carried":
            return f"carried{node.detail}"
        case "neg":
            return f"-{args[0]}"
        case "rotate":
            return f"{args[0]} << {node.detail} | {args[0]} >> (32 - {node.detail})"
        case "select":
            return f"{args[1]} if {args[0]} else {args[2]}"
        case "to_word" | "to_real":
            return args[0]
        case "call":
            return f"{str(node.detail).removeprefix('ordinary_')}({', '.join(args)})"
    return f"{args[0]} {_OPERATORS[node.op]} {args[1]}"


def define(source: str) -> dict[str, Any]:
    """Run generated source, and return its names. The functions are not yet compiled."""
    cuda = import_extra("numba.cuda", "cuda")
    functions = "fabs sqrt floor ceil trunc rint copysign fmod hypot pow exp expm1 log log1p cbrt"
    functions += " sin cos tan atan2 sinh cosh tanh asinh acosh atanh"
    names: dict[str, Any] = {"cuda": cuda, "inf": math.inf, "nan": math.nan}
    names |= {"float32": np.float32, "float64": np.float64, "word": np.uint32}
    if _simulated():
        # The simulator runs plain Python, where `math` raises and NumPy's integers warn.
        names |= {name: getattr(np, name) for name in functions.split()}
        names["word"] = lambda value: int(value) & 0xFFFFFFFF
    else:
        device = import_extra("numba.cuda.libdevice", "cuda")
        # libdevice has the float64 form of each, and `math` picks float32 where it has one.
        for name in functions.split():
            exact = name in ("floor", "ceil", "trunc", "rint", "cbrt")
            names[name] = getattr(device if exact else math, name)
    exec(compile(source, "<gradless kernel>", "exec"), names)
    return names


def _simulated() -> bool:
    return "simulator" in import_extra("numba.cuda", "cuda").to_device.__module__


def _launcher(function: Callable[..., None]) -> Callable[..., None]:
    cuda = import_extra("numba.cuda", "cuda")
    kernel = cuda.jit(function)

    def launch(threads: int, *args: Any) -> None:
        kernel[block_count(threads), BLOCK](*args)

    return launch


class Cuda:
    """Makes jobs like `Cpu`'s, keeping a copy on the GPU of each array that they use."""

    def __init__(self) -> None:
        self._cuda = import_extra("numba.cuda", "cuda")
        if not self._cuda.is_available():
            raise RuntimeError('device = "cuda" found no usable NVIDIA GPU. Use device="cpu".')
        # A small launch is deliberate here, such as the one that checks the averaged plan.
        warnings.filterwarnings("ignore", "Grid size .* under-utilization")
        self._kernels: dict[Stage, _Compiled] = {}
        self._resident: dict[int, tuple[NDArray[Any], Any]] = {}

    def job(self, stages: Sequence[Stage], lanes: int, arrays: Arrays) -> "CudaJob":
        for scan, bits in stages:
            if (scan, bits) not in self._kernels:
                source, buffers = cuda_source(scan, bits)
                launch = _launcher(define(source)["kernel"])
                self._kernels[scan, bits] = launch, buffers, schedule(scan).written
        kernels = [self._kernels[stage] for stage in stages]
        return CudaJob(self, kernels, lanes, arrays)

    def resident(self, array: NDArray[Any]) -> Any:
        """Return the GPU's copy of `array`, which is the true one from now on."""
        if id(array) not in self._resident:
            self._resident[id(array)] = array, self.upload(array)
        return self._resident[id(array)][1]

    def upload(self, array: NDArray[Any]) -> Any:
        return self._cuda.to_device(array.ravel("K").copy())

    def block(self, array: NDArray[Any], index: int) -> NDArray[Any]:
        """Return one block of a resident buffer."""
        size = array[0].size
        there = self.resident(array)[index * size : (index + 1) * size]
        return there.copy_to_host().reshape(-1, BLOCK)

    def lanes(self, array: NDArray[Any], lanes: IntArray) -> NDArray[Any]:
        """Return these lanes of a resident buffer, one a row."""
        blocks = {index: self.block(array, index) for index in set((lanes // BLOCK).tolist())}
        return np.array([blocks[lane // BLOCK][:, lane % BLOCK] for lane in lanes.tolist()])

    def weighted_sums(
        self, values: NDArray[np.float32], weights: NDArray[np.float32], power: int
    ) -> Callable[[], NDArray[np.float32]]:
        """Like `Cpu.weighted_sums`. Only the totals come back from the GPU."""
        blocks, rows, _ = values.shape
        names = define(SUMS_SOURCE)
        block_sums, row_sums = (_launcher(names[n]) for n in ("block_sums", "row_sums"))
        there, on_gpu = self.resident(values), self.upload(weights)
        sums, totals = (self.upload(np.zeros(n, np.float32)) for n in (blocks * rows, rows))

        def run() -> NDArray[np.float32]:
            on_gpu.copy_to_device(weights.reshape(-1))
            block_sums(blocks * rows, there, on_gpu, sums, rows, power)
            row_sums(rows, sums, totals)
            return cast(NDArray[np.float32], totals.copy_to_host().reshape(1, rows))

        return run


class CudaJob:
    """Kernels bound to arrays. `run()` uploads the inputs that changed and fetches outputs."""

    def __init__(
        self,
        device: Cuda,
        kernels: list[_Compiled],
        lanes: int,
        arrays: Arrays,
    ) -> None:
        self._device, self._kernels, self._lanes = device, kernels, lanes
        self._arrays = dict(arrays)
        # What was last uploaded, and where it went.
        self._copies: dict[str, tuple[bytes, Any]] = {}

    def bind(self, arrays: Arrays) -> None:
        self._arrays.update(arrays)

    def run(self) -> None:
        for launch, buffers, written in self._kernels:
            there = [self._on_gpu(buffer) for buffer in buffers]
            launch(self._lanes, self._lanes, *there)
            for buffer, array in zip(buffers, there, strict=True):
                if buffer in written and not buffer.resident:
                    array.copy_to_host(self._arrays[buffer.name].reshape(-1))

    def _on_gpu(self, buffer: Buffer) -> Any:
        array = self._arrays[buffer.name]
        if buffer.resident:
            return self._device.resident(array)
        flat = array.ravel("K")
        content, (sent, there) = flat.tobytes(), self._copies.get(buffer.name, (b"", None))
        if there is None:
            there = self._device.upload(array)
        elif content != sent:
            there.copy_to_device(flat)
        self._copies[buffer.name] = content, there
        return there
