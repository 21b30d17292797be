"""Share out speed and buffer space along a production line, from simulation alone."""

import functools

import gradless as gl
from gradless.problems import buffer_allocation as line

# Three service rates that sum to 20, and two buffers that do.
designs = gl.FixedSums((3, line.TOTAL_RATE), (2, line.TOTAL_BUFFER), least=1)
method = functools.partial(gl.NestedPartitions, partition=designs)

result = gl.maximize(line.simulate, bounds=[(1, 19)] * 5, method=method, budget=2000, seed=0)

print(result)
print(f"exact throughput: {line.exact_throughput(result.x):.4f} (the best design has 5.7761)")
