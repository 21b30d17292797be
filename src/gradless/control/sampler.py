"""Draws plans around the current one, on the device that rolls them out.

A sample is stored as its offset from the centre, which float32 holds well at any size of control.
Sample 0 is the centre itself, and the others come in mirrored pairs.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BSpline

from gradless.arrays import FloatArray, IntArray
from gradless.control.plan import Plan
from gradless.control.settings import Settings
from gradless.jit import compiled
from gradless.kernels.codegen.graph import Node, as_node, at_least, at_most, call, select
from gradless.kernels.codegen.random import normal_pair, threefry
from gradless.kernels.codegen.scan import (
    BLOCK,
    FIRST,
    LANE,
    STEP,
    Arrays,
    Buffer,
    Scan,
    carried,
    lane_array,
    row_offset,
    set_lanes,
    words,
)
from gradless.kernels.runtime.cpu import Cpu, CpuJob, Stage, thread_count
from gradless.kernels.runtime.cuda import Cuda, CudaJob
from gradless.kernels.tracing.model import MODEL_KEY, STEPS

CENTRE = Buffer("centre")
OFFSETS = Buffer("offsets", "float32", resident=True)
_NOISE = Buffer("noise", "float32", resident=True)
_KEPT = Buffer("kept", "float32")
_KEY, _SIZES, _TAPS = words("noise_key"), words("sizes"), words("taps")
_SCALE, _LIMITS, _FILTERS, _BASIS = map(Buffer, ("scale", "limits", "filters", "basis"))
# Offsets can have rows to spare, as noise is drawn four rows at a time.
_ROWS, _NOISE_ROWS, _KEPT_COUNT = (_SIZES[i] for i in range(3))
# What it takes to draw and shape one control, for choosing the number of threads.
_OPERATIONS = 60


def control_nodes(controls: int) -> list[Node]:
    """Return each lane's controls at the current step."""
    nodes = []
    for j in range(controls):
        offset = OFFSETS.read_lanes(row_offset(_ROWS, STEP * controls + j))
        # Rounding could take the sum just outside the bounds.
        control = CENTRE[(STEP + 1) * controls + j] + offset
        nodes.append(_clip(control, _LIMITS[j], _LIMITS[controls + j]))
    return nodes


class Sampler:
    """The scans that fill `offsets`, their arrays, and sums over the samples."""

    def __init__(self, settings: Settings, plan: Plan, kept: int, rng: np.random.Generator) -> None:
        self._settings, self._plan = settings, plan
        samples, rows = settings.samples, _padded(settings.rows)
        self.offsets = lane_array(samples, rows, np.float32)
        self._weights = lane_array(samples, 1, np.float32)
        self.weights = self._weights.reshape(-1)[:samples]
        self.scale = np.tile(settings.sigma, (settings.horizon, 1))
        self._seeds = rng.integers(2**64, size=2, dtype=np.uint64)
        self.keys = self._seeds.copy()
        taps, basis = _spline(settings.horizon, settings.knots or 1)
        noise_rows = _padded(settings.knots * settings.controls) if settings.knots else rows
        # Without knots, the noise is shaped where it lies.
        noise = lane_array(samples, noise_rows, np.float32) if settings.knots else self.offsets
        self._sizes = np.array([rows, noise_rows, 1], np.uint32)
        self._kept = lane_array(kept + 1, rows, np.float32)
        self.arrays: Arrays = {
            OFFSETS.name: self.offsets,
            CENTRE.name: plan.centre,
            STEPS.name: np.array([settings.horizon], np.uint32),
            MODEL_KEY.name: self.keys.view(np.uint32)[2:],
            _KEY.name: self.keys.view(np.uint32)[:2],
            _NOISE.name: noise,
            _KEPT.name: self._kept,
            _SIZES.name: self._sizes,
            _TAPS.name: taps,
            _BASIS.name: basis,
            _SCALE.name: self.scale,
            _LIMITS.name: plan.limits,
            _FILTERS.name: np.array([settings.correlation, settings.smoothing]),
        }
        self._stages: list[Stage] = [(_NOISE_SCAN, 32), (_shaping_scan(settings, kept > 0), 32)]

    def open_device(self, model_operations: int) -> None:
        settings = self._settings
        operations = settings.horizon * model_operations + settings.rows * _OPERATIONS
        threads = thread_count(settings.threads, settings.samples, operations)
        self.device: Cpu | Cuda = Cuda() if settings.device == "cuda" else Cpu(threads)
        self.weighted_offsets = self.device.weighted_sums(self.offsets, self._weights, 1)
        if settings.method == "cem":
            self.weighted_squares = self.device.weighted_sums(self.offsets, self._weights, 2)

    def job(self, later: list[Stage], arrays: Arrays) -> CpuJob | CudaJob:
        """Return the job that draws the samples, and passes them through these later stages."""
        lanes = self._weights.size
        return self.device.job([*self._stages, *later], lanes, self.arrays | arrays)

    def rewind(self) -> None:
        self.keys[:] = self._seeds

    def advance(self) -> None:
        """Move on to fresh random numbers, for the noise and for the model."""
        _advance(self.keys)

    def offsets_of(self, samples: IntArray) -> NDArray[np.float32]:
        """Return these samples' offsets, one a row."""
        return self.device.lanes(self.offsets, samples)

    def offset_of(self, sample: int) -> NDArray[np.float32]:
        """Return one sample's offsets, as a row, in less time than `offsets_of`."""
        block, lane = divmod(sample, BLOCK)
        return self.device.block(self.offsets, block)[None, :, lane].copy()

    def controls(self, offsets: NDArray[np.float32], centre: FloatArray) -> FloatArray:
        """Return the plans that have these offsets, of shape (samples, horizon, controls)."""
        settings = self._settings
        shaped = offsets[:, : settings.rows].reshape(-1, *self.scale.shape)
        return np.clip(centre[1:] + shaped, settings.low, settings.high)

    def include(self, plans: FloatArray) -> None:
        """Make these plans the samples that follow the centre."""
        offsets = np.zeros((len(plans) + 1, self._kept.shape[1]))
        rows = self._settings.rows
        offsets[1:, :rows] = (plans - self._plan.centre[1:]).reshape(-1, rows)
        set_lanes(self._kept, offsets)
        self._sizes[2] = len(offsets)


@compiled
def _advance(keys: NDArray[np.uint64]) -> None:
    # Threefry gives unrelated numbers for any two keys. This stride moves both halves of each.
    for i in range(len(keys)):
        keys[i] += np.uint64(0x9E3779B97F4A7C15)


def _padded(rows: int) -> int:
    return rows + -rows % 4


def _clip(value: Node, low: Node, high: Node) -> Node:
    return at_most(at_least(value, low), high)


def _spline(horizon: int, knots: int) -> tuple[NDArray[np.uint32], FloatArray]:
    """Return for each step the four knots that bear on it, and weights that give it variance 1."""
    degree = min(3, knots - 1)
    breaks = np.pad(np.linspace(0, 1, knots - degree + 1), degree, "edge")
    matrix = BSpline.design_matrix(np.linspace(0, 1, horizon), breaks, degree)
    taps, basis = (
        np.pad(values.reshape(horizon, -1), ((0, 0), (0, 3 - degree)))
        for values in (matrix.indices, matrix.data)
    )
    return taps.astype(np.uint32), basis / np.linalg.norm(basis, axis=1, keepdims=True)


def _noise_scan() -> Scan:
    """Fill whole blocks with mirrored pairs. A number from each lane makes two rows of them."""
    normals = normal_pair(threefry((_KEY[0], _KEY[1]), (LANE, STEP)))
    within = FIRST & (BLOCK - 1)
    writes = [
        _NOISE.write_lanes(row_offset(_NOISE_ROWS, STEP * 4 + 2 * i) + within, normal, -normal)
        for i, normal in enumerate(normals)
    ]
    return Scan(_NOISE_ROWS >> 2, each_step=writes)


_NOISE_SCAN = _noise_scan()


def _shaping_scan(settings: Settings, keeps: bool) -> Scan:
    """Turn white noise into offsets that are smooth in time and respect the limits."""
    count, update, writes = settings.controls, list[Node](), []
    memory = select(STEP.equals(0), 0, _FILTERS[0])

    def previous() -> Node:
        """Return what the next value to be appended to `update` was, one step before."""
        return carried(len(update))

    def white(row: Node) -> Node:
        return _NOISE.read_lanes(row_offset(_NOISE_ROWS, row))

    for j in range(count):
        row = STEP * count + j
        if settings.knots:
            taps = [STEP * 4 + i for i in range(4)]
            first, *rest = (_BASIS[tap] * white(_TAPS[tap] * count + j) for tap in taps)
            noise = sum(rest, start=first)
        else:
            noise = memory * previous() + call("sqrt", 1 - memory * memory) * white(row)
            update.append(noise)
        offset = _SCALE[row] * noise
        if settings.smoothing:
            offset = _FILTERS[1] * previous() + (1 - _FILTERS[1]) * offset
            update.append(offset)
        if keeps:
            lanes = select(FIRST < _KEPT_COUNT, FIRST, FIRST & (BLOCK - 1))
            kept = _KEPT.read_lanes(row_offset(_ROWS, row, lanes))
            offset = select(LANE < _KEPT_COUNT, kept, offset)
        else:
            offset = select(LANE.equals(0), 0, offset)
        centre = CENTRE[row + count]
        limited = np.isfinite(settings.max_change[j])
        if limited:
            rise, most = centre - CENTRE[row], _LIMITS[2 * count + j]
            offset = _clip(offset, previous() + (-most - rise), previous() + (most - rise))
        offset = _clip(offset, _LIMITS[j] - centre, _LIMITS[count + j] - centre)
        if limited:
            update.append(offset)
        writes.append(OFFSETS.write_lanes(row_offset(_ROWS, row), offset))
    return Scan(STEPS[0], [as_node(0)] * len(update), update, writes)
