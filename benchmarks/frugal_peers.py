"""The solvers that `frugal.py` compares. Each spends `budget` calls of `f` in the unit cube."""

import contextlib
import warnings

import numpy as np
import scipy.optimize


class Spent(BaseException):
    """Ends a solver from inside its objective."""


def values_seen(solver, f, size, budget, seed):
    """Return the values of the first `budget` calls."""
    values = []

    def counted(u):
        values.append(float(f(np.clip(u, 0, 1))))
        if len(values) == budget:
            raise Spent
        return values[-1]

    with contextlib.suppress(Spent), warnings.catch_warnings(action="ignore"):
        solver(counted, size, budget, seed)
    return np.array(values)


def ours(f, size, budget, seed):
    import gradless as gl

    gl.minimize(f, bounds=[(0, 1)] * size, budget=budget, seed=seed)


def random_search(f, size, budget, seed):
    for u in np.random.default_rng(seed).random((budget, size)):
        f(u)


def restarted(descend):
    def solver(f, size, budget, seed):
        rng, start = np.random.default_rng(seed), np.full(size, 0.5)
        while True:
            descend(f, start)
            start = rng.random(size)

    return solver


@restarted
def cobyqa(f, start):
    options = {"initial_tr_radius": 0.25, "final_tr_radius": 1e-3}
    scipy.optimize.minimize(
        f, start, method="COBYQA", bounds=[(0, 1)] * len(start), options=options
    )


@restarted
def bobyqa(f, start):
    import pybobyqa

    pybobyqa.solve(f, start, bounds=(0 * start, 0 * start + 1), rhobeg=0.25, rhoend=1e-3)


def optuna_study(sampler, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    options = {"deterministic_objective": True} if sampler == "GP" else {}
    return optuna.create_study(
        sampler=getattr(optuna.samplers, f"{sampler}Sampler")(seed=seed, **options)
    )


def with_optuna(sampler):
    def solver(f, size, budget, seed):
        study = optuna_study(sampler, seed)
        while True:
            trial = study.ask()
            study.tell(
                trial, f(np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(size)]))
            )

    return solver


PEERS = {
    "random search": random_search,
    "COBYQA": cobyqa,
    "Py-BOBYQA": bobyqa,
    "Optuna's TPE": with_optuna("TPE"),
    "Optuna's GP": with_optuna("GP"),
}


def tuned_by_optuna(sampler, error, space, budget, seed):
    """Return the errors of `budget` trials in a named space."""
    from gradless import Choice, Integer

    def suggested(trial, name, kind):
        if isinstance(kind, Choice):
            return trial.suggest_categorical(name, kind.options)
        suggest = trial.suggest_int if isinstance(kind, Integer) else trial.suggest_float
        return suggest(name, kind.low, kind.high, log=kind.log)

    study = optuna_study(sampler, seed)
    study.optimize(
        lambda trial: error({name: suggested(trial, name, kind) for name, kind in space.items()}),
        n_trials=budget,
        catch=Exception,
    )
    return np.array([trial.value for trial in study.trials], float)
