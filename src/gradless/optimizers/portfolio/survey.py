"""The evidence that a point is an optimum, and the scale of each variable around it.

From the point, a ladder of steps goes each way along each axis. It climbs down until the cost
rises only slightly, as a large rise may hide a dip, and up for as long as the cost falls or is
flat. So it finds a variable's scale wherever the start and the bounds had put it.
"""

import copy
import math
from dataclasses import dataclass, field

import numpy as np

from gradless.arrays import BoolArray, FloatArray
from gradless.core.search import Incumbent, Procedure, Steps, Stop
from gradless.optimizers.problem import Problem

# The first step, as a share of a variable's scale.
_FIRST_STEP = 1e-3
# A change is seen above this share of the cost, or this many deviations of the noise.
_ROUNDING, _DEVIATIONS = 1e-14, 5
# A rise is slight, and a gain not worth having, below the sum of: this share of the cost or of what
# was gained, whichever is less; this share of what was gained or of 1; and this many times what
# can be seen.
_SLIGHT, _SLIGHT_NEAR_ZERO, _SLIGHT_OVER_SEEN = 1e-6, 1e-10, 30
# A change is clear at this many times a slight one.
_CLEAR = 1e4
# A rise is more than roughness once a longer step has made it this many times larger.
_TRUE_RISE = 10
# The factors on a step: while the cost falls, at first while it is flat, and while it is rough.
_WHILE_FALLING, _WHILE_FLAT, _WHILE_ROUGH = 10, 100, 30
# A step shrinks by this power of its excess rise, between a kink's 1 and a parabola's 1/2, and by
# a factor within these.
_SHRINK_POWER, _SHRINK_RANGE = 0.6, (1e-10, 0.1)
# The edge of a flat is found to within this factor.
_EDGE = 4
# As multiples of a variable's scale: the shortest step, and the longest on a flat and on a slope.
_SHORTEST, _LONGEST_FLAT, _LONGEST = 1e-40, 1e12, 1e30
# A flat that is this share of a variable's scale wide may be a plateau.
_WIDE = 0.3
# A rise that grows with a lower power of the step than this is a kink's.
_KINK_POWER = 1.3
# Ladders that are climbed together. More would only take more memory.
_TOGETHER = 128


@dataclass
class _Ladder:
    """The change that each step made, one way along one axis."""

    axis: int
    sign: float
    scale: float
    least: float
    room: float
    most_flat: float
    changes: dict[float, float] = field(default_factory=dict)
    # Whether a limit or a failure was in the way.
    blocked: bool = False
    # A rise that is enough to end the climb, if any.
    enough: float = 0.0

    def next_step(self, seen: float, slight: float) -> float | None:
        if not self.changes:
            step = _FIRST_STEP * self.scale
        elif self.fall > seen:
            step = _WHILE_FALLING * self.best_step
            if any(self.best_step < each < _EDGE * step for each in self.changes):
                return None
        elif not (rises := self.rises(seen)):
            step = min(max(self.changes) * _WHILE_FLAT ** len(self.changes), self.most_flat)
        else:
            nearest, flat = min(rises), self.flat(seen)
            if rises[nearest] > slight and flat and nearest > _EDGE * flat:
                step = math.sqrt(flat) * math.sqrt(nearest)
            elif rises[nearest] > slight and not flat and nearest > self.least:
                step = nearest * np.clip((slight / rises[nearest]) ** _SHRINK_POWER, *_SHRINK_RANGE)
            elif self.blocked or max(rises.values()) > (self.enough or _TRUE_RISE * rises[nearest]):
                return None
            else:
                step = min(_WHILE_ROUGH * max(rises), self.most_flat)
        step = min(max(step, self.least), self.room)
        return step if step and step not in self.changes else None

    @property
    def best_step(self) -> float:
        return min(self.changes, key=self.changes.__getitem__)

    @property
    def fall(self) -> float:
        return -min(self.changes.values(), default=0)

    def rises(self, seen: float) -> dict[float, float]:
        return {step: change for step, change in self.changes.items() if change > seen}

    def flat(self, seen: float) -> float:
        """Return the longest step up to which nothing changed, or 0."""
        moved = min((h for h, change in self.changes.items() if abs(change) > seen), default=np.inf)
        return max((step for step in self.changes if step < moved), default=0)

    def step_for(self, change: float, seen: float) -> float:
        """Return the step that would make a change of this size, or 0 if none made any."""
        sizes = [(abs(c), h) for h, c in self.changes.items() if 2 * seen < abs(c) < math.inf]
        if not sizes:
            return 0
        (logs, steps), wanted = np.log(sorted(sizes)).T, math.log(change)
        # Beyond the rungs, the cost goes on as a slope or a parabola, as at the nearest two.
        ends = [0, 1] if wanted < logs[0] else [-2, -1]
        power = 0.5
        if len(logs) > 1 and (rise := np.diff(logs[ends]).item()):
            power = np.clip(np.diff(steps[ends]).item() / rise, 0.5, 1)
        beyond = wanted - np.clip(wanted, logs[0], logs[-1])
        return float(np.exp(np.interp(wanted, logs, steps) + power * beyond))

    def is_kink(self, seen: float) -> bool:
        rises = sorted(self.rises(seen).items())
        if self.blocked or self.flat(seen) or len(rises) < 2:
            return False
        (near, low), (far, high) = rises[:2]
        return 1 / _KINK_POWER < math.log(high / low) / math.log(far / near) < _KINK_POWER


class Survey(Procedure):
    """Climbs the ladders of these `axes` from `origin`, after a search that has `gained` so much.

    While `origin` is infeasible, its violation takes the place of the cost. A gain must exceed the
    share `margin` of that. The ladders go on to a `rise` of so many deviations of the noise.
    """

    def __init__(
        self,
        problem: Problem,
        origin: Incumbent,
        gained: float,
        axes: BoolArray,
        margin: float,
        rise: float = 0,
    ) -> None:
        super().__init__(origin.point)
        self.best, self.origin, self._problem = copy.copy(origin), copy.copy(origin), problem
        self._height = origin.violation or origin.cost
        noise = self.deviation = problem.noise[1:].sum() if origin.violation else problem.noise[0]
        size, self._gained, self._margin = abs(self._height), gained, margin
        self.seen = _ROUNDING * size + _DEVIATIONS * noise
        self._slight = _SLIGHT * min(size, gained) + _SLIGHT_NEAR_ZERO * min(1, gained)
        self._slight += _SLIGHT_OVER_SEEN * self.seen + margin * size
        box, self._ladders = problem.box, list[_Ladder]()
        for axis in np.flatnonzero(axes).tolist():
            at, scale = origin.point.item(axis), box.sigma.item(axis)
            least = 1 if box.integer[axis] else max(_SHORTEST * scale, 2 * math.ulp(at))
            unit = max(scale, abs(at), 1)
            for sign, end in ((-1, box.low.item(axis)), (1, box.high.item(axis))):
                room = min(abs(end - at), _LONGEST * unit)
                self._ladders.append(_Ladder(axis, sign, scale, least, room, _LONGEST_FLAT * unit))
                self._ladders[-1].enough = rise * noise

    def _run(self) -> Steps[str]:
        for first in range(0, len(self._ladders), _TOGETHER):
            ladders = self._ladders[first : first + _TOGETHER]
            while rungs := [
                (each, step)
                for each in ladders
                if (step := each.next_step(self.seen, self._slight))
            ]:
                yield from self._climb(rungs)
        return Stop.CONVERGED

    def _climb(self, rungs: list[tuple[_Ladder, float]]) -> Steps[None]:
        problem, origin = self._problem, self.origin
        points = np.tile(origin.point, (len(rungs), 1))
        for row, (ladder, step) in zip(points, rungs, strict=True):
            row[ladder.axis] += ladder.sign * step
        numbers = points[:, : problem.box.dimension]
        numbers[:] = problem.box.clip(numbers)
        allowed = problem.allowed(points)
        rows = (yield allowed).reshape(len(rungs), -1)
        violations = problem.outputs.violations(rows) if rows.shape[1] > 1 else 0 * rows[:, 0]
        changes = (violations if origin.violation else rows[:, 0]) - self._height
        for i, (ladder, step) in enumerate(rungs):
            change, axis = changes.item(i), ladder.axis
            held = abs(allowed[i, axis] - origin.point[axis]) < _FIRST_STEP * step
            if not np.isfinite(rows[i]).all():
                ladder.blocked, change = True, math.inf
            elif held or (violations[i] and not origin.violation):
                # What the cost did beyond the limit still tells how long the step was.
                ladder.blocked, change = True, max(abs(change), math.nextafter(self.seen, math.inf))
            ladder.changes[step] = change

    @property
    def fall(self) -> float:
        """The most that one axis gains, or 0 if that cannot be seen."""
        return max((each.fall for each in self._ladders if each.fall > self.seen), default=0.0)

    @property
    def fall_steps(self) -> FloatArray:
        """The step by which each variable gained most, or 0."""
        steps = np.zeros(self._problem.box.dimension)
        for each in self._ladders:
            if each.fall > self.seen:
                steps[each.axis] = max(steps[each.axis], each.best_step)
        return steps

    @property
    def gain(self) -> float:
        """The most that one axis gains, or 0 if that is slight, or within the roughness."""
        settled = (each for each in self._ladders if each.fall <= self.seen and not each.blocked)
        rises = [min(found.values()) for each in settled if (found := each.rises(self.seen))]
        roughness = sorted(rises)[(len(rises) - 1) // 2] if rises else 0
        gain = self.fall
        found_room = self.origin.violation and not self.best.violation
        return gain if found_room or gain > max(self._slight, _EDGE * roughness) else 0.0

    @property
    def flat(self) -> BoolArray:
        """Which variables can go a long way, on one side at least, without a change."""
        flat = np.zeros(self._problem.box.dimension, bool)
        for each in self._ladders:
            flat[each.axis] |= each.flat(self.seen) > _WIDE * each.scale / _EDGE
        return flat

    @property
    def idle(self) -> BoolArray:
        """Which variables changed nothing at any distance."""
        idle = self.flat
        for each in self._ladders:
            idle[each.axis] &= each.flat(self.seen) == max(each.changes, default=0)
        return idle

    @property
    def is_kinked(self) -> bool:
        """Whether an axis rises as a V does. A way down may then lie between the axes."""
        kinks = [each.is_kink(self.seen) for each in self._ladders]
        return any(one and other for one, other in zip(kinks[::2], kinks[1::2], strict=True))

    @property
    def clear(self) -> float:
        """A change in the cost that is well above a slight one."""
        return _CLEAR * self._slight

    @property
    def to_beat(self) -> float:
        """The cost below which a point is better than the origin by more than is slight."""
        return self.origin.cost - self._slight

    def is_beaten_by(self, other: Incumbent) -> bool:
        is_better = other.beats(self.origin, self._margin)
        return is_better and (self.origin.violation > 0 or other.cost < self.to_beat)

    def scales(self, change: float) -> FloatArray:
        """Return the step over which each variable changes the cost by `change`, if it is known."""
        scales = np.full(self._problem.box.dimension, np.nan)
        for each in self._ladders:
            if change and (step := each.step_for(change, self.seen)):
                scales[each.axis] = np.fmin(scales[each.axis], max(step, each.least))
        return scales

    def learned_scales(self) -> tuple[FloatArray, FloatArray]:
        """Return the least and the most that each variable's scale can be, or NaN."""
        most = self.scales(max(self.gain, self._gained, abs(self._height)))
        box = self._problem.box
        # What was gained on the way says nothing of a variable that has itself become tiny.
        sizes = np.abs(self.origin.point[: box.dimension])
        own = np.maximum(self.scales(abs(self._height)), sizes)
        most = np.where(sizes > 0, np.fmin(most, own), most)
        # A variable whose whole scale makes only a slight change is larger than was thought.
        is_faint = self.scales(self._slight) > box.sigma
        # Unless it has run far off, to where it no longer matters.
        is_faint &= ~self._problem.far_out(self.origin.point)
        least = np.fmax(np.where(is_faint, self.scales(self.clear), 0), self.fall_steps)
        return np.minimum(least, (box.high - box.low) / 4), most
