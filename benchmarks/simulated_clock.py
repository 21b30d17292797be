"""Workers that take no real time: each evaluation is given a duration, and a clock jumps ahead."""

import contextlib
import heapq
import math
from unittest import mock

from gradless.running.backends.base import Backend


class SimulatedWorkers(Backend):
    """`duration` takes a point and its value."""

    def __init__(self, objective, workers, duration):
        super().__init__(objective)
        self.width, self._duration, self._running = workers, duration, []
        self._vacant = list(range(workers))
        self.time, self.calls, self._worked = 0.0, 0, 0.0

    def now(self):
        return self.time

    @property
    def busy_share(self):
        return self._worked / (self.width * self.time)

    def arrivals(self, deadline):
        while self._queue and self.busy < self.width:
            task = self._requeue_after(self._queue.popleft(), 1)
            chunk = self.objective.evaluate(task.points, task.streams)
            seconds = self._duration(task.points[0], chunk.returned)
            due = self.time + seconds, task.first, self._vacant.pop()
            heapq.heappush(self._running, (*due, task, chunk._replace(clock=(0, seconds))))
            self.busy, self.calls = self.busy + 1, self.calls + 1
        until = min(self._running[0][0], self.time + self._patience(math.inf))
        self._worked += self.busy * (until - self.time)
        self.time = max(until, math.nextafter(self.time, math.inf))
        while self._running and self._running[0][0] <= self.time:
            ended, _, worker, task, chunk = heapq.heappop(self._running)
            self.busy -= 1
            self._vacant.append(worker)
            yield self._arrived(task, chunk, worker, ended)


@contextlib.contextmanager
def simulated(duration):
    """Make `workers=` mean simulated workers, and yield a list that gains those of each run."""
    opened = []

    def open_backend(objective, workers, *_):
        opened.append(SimulatedWorkers(objective, workers, duration))
        return opened[-1]

    with mock.patch("gradless.running.loop.open_backend", open_backend):
        yield opened


def lognormal(sigma, rng):
    """Return durations with a mean of 1."""
    return lambda *_: rng.lognormal(-(sigma**2) / 2, sigma)
