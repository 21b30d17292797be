"""What each phase of `auto` is worth: the same runs without it."""

import harness  # isort: skip

import contextlib
import math
from unittest.mock import patch

import numpy as np
from default_method import bbob_score
from frugal_problems import HELD_OUT, instance

import gradless as gl
from gradless.optimizers import launching
from gradless.optimizers.bayes import search
from gradless.optimizers.bayes.scouting import Scouting
from gradless.optimizers.bayes.views import Surroundings
from gradless.optimizers.portfolio import auto
from gradless.optimizers.portfolio.auto import Auto
from gradless.optimizers.portfolio.local import Local
from gradless.optimizers.portfolio.restarts import RestartLoop


def skipped(*_):
    yield from ()


LARGE = {
    "nothing": contextlib.nullcontext(),
    "BFGS, after its first three steps": patch.object(
        Auto, "_descend", lambda self, local: self._follow(local, 3 * (len(self.best.point) + 1))
    ),
    "the scan": patch.object(Auto, "_scan", skipped),
    "inheriting": patch.object(Local, "learned_root", return_value=None),
    "the quadratic model in CMA-ES": patch.object(auto, "with_surrogate", lambda plain, _: plain),
    "restarts of BFGS": patch.object(Auto, "_regimes", RestartLoop._regimes),
    "polishing": patch.object(Auto, "_polish", skipped),
}
SMALL = {
    "nothing": contextlib.nullcontext(),
    "the whole model-based search": patch.object(launching, "model_share", return_value=0),
    "its opening": patch.object(search, "opening_moves", return_value=[]),
    "its near model": patch.object(Surroundings, "near", return_value=None),
    "its scouts": patch.object(Scouting, "moves_on", return_value=False),
}


def regret(each):
    logs = []
    for name in HELD_OUT:
        for seed in (100, 101):
            f, size, *_ = problem = instance(name, seed)
            result = gl.minimize(f, bounds=[(0, 1)] * size, budget=each * size, seed=seed)
            logs.append(math.log(problem.regret(result.fun)))
    return math.exp(np.mean(logs))


def without(removals, measure):
    for name, removal in removals.items():
        with removal:
            yield [name, *measure()]


if __name__ == "__main__":
    harness.setting("coco-experiment")
    harness.table(
        "Phases, with few evaluations",
        "Regret on the held-out problems above, two instances each.",
        ["removed", "10 evaluations a variable", "30"],
        list(without(SMALL, lambda: [regret(10), regret(30)])),
    )
    harness.table(
        "Phases, with many",
        "bbob in 5 variables, on five instances. A figure is uncertain by about 1.",
        ["removed", "by 100d", "by 1000d"],
        list(without(LARGE, lambda: bbob_score(5, range(101, 106)))),
    )
