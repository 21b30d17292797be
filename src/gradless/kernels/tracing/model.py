"""One trace of the user's functions, and the rollout scan that is made from it."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gradless.kernels.codegen.graph import Node, as_node, fingerprint, in_order, rewrite, to_real
from gradless.kernels.codegen.scan import FIRST, STEP, Buffer, Scan, carried, row_offset, words
from gradless.kernels.tracing.captures import Captures
from gradless.kernels.tracing.elementwise import real
from gradless.kernels.tracing.params import Params
from gradless.kernels.tracing.refusals import RANDOM, TraceError, explaining
from gradless.kernels.tracing.signature import ModelFunction
from gradless.kernels.tracing.stand_ins import stand_in_for
from gradless.kernels.tracing.traced import Traced, lift, tracing, wrap
from gradless.kernels.tracing.traced_rng import TracedGenerator

MOST_OPERATIONS = 30_000

# What a rollout scan reads and writes, besides the model's params and its caller's inputs.
STEPS = words("steps")
MODEL_KEY = words("model_key")
STREAMS = words("streams")
COSTS = Buffer("costs")
PATHS = Buffer("paths")

# Tracing rebinds `np` in the user's modules for a moment, so one thread traces at a time.
_lock = threading.RLock()


@dataclass(frozen=True)
class Functions:
    """A model. With a `policy`, the controls are computed from the state."""

    dynamics: ModelFunction
    cost: ModelFunction
    terminal_cost: ModelFunction | None = None
    policy: ModelFunction | None = None

    @classmethod
    def read(cls, has_params: bool, **functions: Callable[..., Any] | None) -> "Functions":
        required = ("dynamics", "cost")
        given = {r: f for r, f in functions.items() if f is not None or r in required}
        return cls(**{r: ModelFunction(r, f, has_params) for r, f in given.items()})  # type: ignore[arg-type]


class TracedModel:
    """The graph of one step of a model, from the carried state and the caller's `inputs`.

    The inputs are the controls or, if the model has a policy, its weights.
    """

    def __init__(
        self,
        functions: Functions,
        params: Mapping[str, Any],
        state_size: int,
        inputs: Sequence[Node],
    ) -> None:
        self._functions, self._state_size, self._inputs = functions, state_size, list(inputs)
        self.params = Params(params)
        self._roots = {f.role: f.function for f in vars(functions).values() if f}
        self._roots |= self.params.fixed
        # The user's arrays are rebound only for a model that cannot be traced without that.
        self._rebinds_arrays = False
        graph = None
        with contextlib.suppress(TraceError):
            graph, _ = self._trace()
        self._rebinds_arrays = graph is None
        self._graph = graph or self._trace()[0]
        self.params.arrays |= tracing.tables
        # A clock, a counter or a generator out of our sight shows as a difference.
        again, self._captures = self._trace()
        if fingerprint(again) != fingerprint(self._graph):
            raise TraceError(
                "The model computes something different each time that it is called, which a trace "
                "would freeze. For random numbers, name a parameter `rng` and draw from that. "
                "Pass values that change, such as the time, in params."
            )
        self.operations = len(in_order(self._graph))

    def check_captures(self) -> None:
        """Raise if something that the trace froze has changed."""
        if self._captures.unchanged():
            return
        with _lock:
            changes = self._captures.changes()
            graph, captures = self._trace()
        if fingerprint(graph) != fingerprint(self._graph):
            raise TraceError(
                f"{', '.join(changes) or 'A captured value'} changed after the model was compiled "
                "with its old value. Put what changes in params, as a number or an array under a "
                "key, and read it from a parameter named p, as in p['goal']."
            )
        self._captures = captures

    def scan(self, start: Sequence[Node], record: bool = False) -> Scan:
        """Return the scan that writes each lane's cost and, to `record`, its state at each step."""
        *state, cost, terminal = self._graph
        size = len(state)
        total = carried(size) + cost
        # x - x is NaN for a state that has diverged, even if the cost never looks at it.
        final = sum((x - x for x in state), start=total + terminal)
        rows = STEPS[0] * size
        path = [
            PATHS.write_lanes(row_offset(rows, STEP * size + i), x) for i, x in enumerate(state)
        ]
        return Scan(
            steps=STEPS[0],
            start=[*start, as_node(0)],
            update=[*state, total],
            each_step=path if record else [],
            at_end=[COSTS.write_lanes(FIRST, final)],
        )

    def _trace(self) -> tuple[list[Node], Captures]:
        with _lock:
            captures = Captures(self._roots)
            random_states = captures.random_states()
            stand_in = partial(stand_in_for, arrays=self._rebinds_arrays)
            tracing.active, tracing.token, tracing.tables = True, object(), {}
            try:
                with captures.replaced(stand_in), np.errstate(all="ignore"):
                    graph = rewrite(self._step(), lambda node: node)
            finally:
                tracing.active = False
            if captures.random_states() != random_states:
                raise TraceError(RANDOM)
            if (operations := len(in_order(graph))) > MOST_OPERATIONS:
                raise TraceError(
                    f"One step of the model has {operations:,} operations, over the limit of "
                    f"{MOST_OPERATIONS:,}. Run it on batches of plain arrays, with batch=True."
                )
            return graph, Captures(self._roots)

    def _step(self) -> list[Node]:
        """Return the next state, the cost of the step, and the terminal cost of that state."""
        functions, size = self._functions, self._state_size
        rng = TracedGenerator((MODEL_KEY[0], MODEL_KEY[1]), (STREAMS.read_lanes(), STEP))

        def run(function: ModelFunction, *vectors: list[Node], time: Node = STEP) -> list[Node]:
            args = [Traced(lift(vector)) for vector in vectors]
            with function.naming_shapes(*args), explaining():
                extras = function.named(p=self.params.traced(), t=wrap(to_real(time)), rng=rng)
                result = stand_in_for(function.function, arrays=False)(*args, **extras)
            if result is None:
                raise TypeError(f"{function.role} returned None. Add a return statement.")
            return [real(item) for item in lift(result).flat]

        state, controls = [carried(i) for i in range(size)], self._inputs
        if functions.policy:
            controls = run(functions.policy, self._inputs, state)
        state = run(functions.dynamics, state, controls)
        if len(state) != size:
            raise ValueError(
                f"The state has length {size}, but dynamics returned one of length {len(state)}. "
                "They must be the same."
            )
        costs = {"cost": run(functions.cost, state, controls), "terminal_cost": [as_node(0)]}
        if functions.terminal_cost:
            costs["terminal_cost"] = run(functions.terminal_cost, state, time=STEPS[0])
        for role, values in costs.items():
            if len(values) != 1:
                raise ValueError(f"{role} returned {len(values)} numbers, not one. Sum them.")
        self.stochastic = rng.used
        return [*state, *costs["cost"], *costs["terminal_cost"]]
