"""Choose an (s, S) inventory policy by simulation, and check the choice against the exact cost.

First among ten policies, with `select`. Then among all 2,901 in a range, by ordinal optimization
with a single run of ten periods as the crude model.
"""

import gradless as gl
from gradless.problems.inventory import Inventory

model = Inventory()

shortlist = [(s, S) for s in (20, 25) for S in (40, 50, 60, 70, 80)]
result = gl.select(model.simulate, shortlist, budget=200, seed=0)
print(result, "\n\npolicy     replications   estimate         exact")
for policy, mean, error, count in zip(*result.table().values(), strict=True):
    print(f"{policy!s:10} {count:12} {mean:10.2f} ± {error:.2f} {model.exact_cost(policy):8.2f}")

policies = [(s, S) for s in range(20, 81) for S in range(max(s, 40), 101)]
found = gl.ordinal.screen(policies, Inventory(periods=10).simulate, model.simulate, k=5, seed=0)
print(f"\n{found}\n\nThe exact cost of {found.best} is {model.exact_cost(found.best):.2f}.")
print(f"That of the best policy, (20, 54), is {model.exact_cost((20, 54)):.2f}.")
