"""The best total of the policies that end, or that come to rest where nothing is earned."""

from dataclasses import replace

import numpy as np

from gradless.arrays import FloatArray
from gradless.mdp.exact.iterating import Answer, Effort
from gradless.mdp.exact.total.cancelling import past_cancelling_cycles
from gradless.mdp.exact.total.merging import Merged
from gradless.mdp.exact.total.plateaus import across_plateaus
from gradless.mdp.exact.total.refusals import Refusals
from gradless.mdp.exact.total.search import TOO_LONG, Search, unmerged
from gradless.mdp.model import Model
from gradless.mdp.rows import Sparse


def solve_total(model: Model, effort: Effort, initial: FloatArray | None) -> Answer:
    """Return the best undiscounted totals, or raise `EndlessError`."""
    transitions = _without_zeros(model.transitions)
    merged = Merged(transitions, model.rewards, model.rewards == 0, may_wait=True)
    refusals = Refusals(merged.model, lambda at: model.name(merged.origins[at]), model.minimize)
    refusals.check_graph()
    search = Search(merged, effort, refusals)
    if initial is not None:
        search.start_from(initial)
    answer = _first_proof(search)
    waiting = np.flatnonzero(merged.waits[np.arange(len(answer.policy)), answer.policy])
    # A member that would wait is passed over if another of its set has a way out that pays.
    for state in waiting[answer.values[merged.places[merged.origins[waiting]]] <= answer.bound][:1]:
        note = f"From {refusals.name(state)} it is best to wait for ever, which is free."
        answer = replace(answer, note=note)
    return unmerged(answer, merged)


def _first_proof(search: Search) -> Answer:
    """Search, and if ties keep that from proving its values, try the ways round them in turn."""
    answer = search.run(patient=False)
    if answer.reason != TOO_LONG:
        return answer
    answer = enclosed = across_plateaus(search.model, search.effort, answer)
    if answer.bound > search.effort.target:
        answer = search.run()
    if answer.bound == np.inf and not search.capped:
        answer = past_cancelling_cycles(search, answer)
    return enclosed if enclosed.bound < answer.bound else answer


def _without_zeros(transitions: Sparse) -> Sparse:
    if transitions.data.all():
        return transitions
    transitions = transitions.copy()
    transitions.eliminate_zeros()
    return transitions
