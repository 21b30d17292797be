"""The peers of control.py. Each maker returns a function from a NumPy state to a NumPy action."""

from functools import partial

import numpy as np


def plain_jax(task, dynamics, cost, samples):
    """MPPI as it is usually written in JAX: jit, vmap and scan, with a fixed temperature."""
    import jax
    import jax.numpy as jnp

    low, high = jnp.array(task.bounds, jnp.float32).T

    def total(x, controls):
        def step(x, u):
            x = dynamics(jnp, x, u)
            return x, cost(jnp, x, u)

        return jax.lax.scan(step, x, controls)[1].sum()

    @jax.jit
    def update(key, plan, x):
        key, draw = jax.random.split(key)
        noise = jnp.array(task.sigma) * jax.random.normal(draw, (samples, *plan.shape))
        controls = jnp.clip(plan + noise, low, high)
        weights = jax.nn.softmax(-jax.vmap(total, (None, 0))(x, controls))
        plan = jnp.tensordot(weights, controls, 1)
        return key, jnp.concatenate([plan[1:], plan[-1:]]), plan[0]

    key, plan = jax.random.PRNGKey(0), jnp.tile(jnp.array(_rest(task)), (task.horizon, 1))

    def act(x):
        nonlocal key, plan
        key, plan, action = update(key, plan, x.astype(np.float32))
        return np.asarray(action)

    return act


def jax_mppi(task, dynamics, cost, samples):
    import jax
    import jax.numpy as jnp
    from jax_mppi import mppi

    low, high = jnp.array(task.bounds, jnp.float32).T
    config, state = mppi.create(
        len(task.start),
        len(task.sigma),
        jnp.diag(jnp.array(task.sigma) ** 2),
        num_samples=samples,
        horizon=task.horizon,
        u_min=low,
        u_max=high,
        u_init=jnp.array(_rest(task)),
    )
    model = {"dynamics": partial(dynamics, jnp), "running_cost": partial(cost, jnp)}
    command = jax.jit(partial(mppi.command, config, **model))

    def act(x):
        nonlocal state
        action, state = command(state, x.astype(np.float32))
        return np.asarray(action)

    return act


def pytorch_mppi(task, dynamics, cost, samples, temperature=1.0, compiled=True):
    import torch
    from pytorch_mppi import MPPI

    torch.set_num_threads(1)
    low, high = torch.tensor(task.bounds, dtype=torch.float32).T
    rest = torch.tensor(_rest(task))
    controller = MPPI(
        lambda x, u: dynamics(torch, x, u),
        lambda x, u: cost(torch, x, u),
        len(task.start),
        torch.diag(torch.tensor(task.sigma) ** 2),
        num_samples=samples,
        horizon=task.horizon,
        lambda_=temperature,
        u_min=low,
        u_max=high,
        u_init=rest,
        U_init=rest.repeat(task.horizon, 1),
    )
    if compiled:
        # Past its limit on recompiling, PyTorch would quietly run uncompiled.
        torch._dynamo.config.recompile_limit = 1000
        controller.compile(dynamic=True)
    return lambda x: controller.command(torch.tensor(x, dtype=torch.float32)).numpy()


def _rest(task):
    return task.plan or [0.0] * len(task.sigma)


# By name: the module that it needs, and its maker.
PEERS = {
    "JAX": ("jax", plain_jax),
    "jax-mppi": ("jax_mppi", jax_mppi),
    "pytorch_mppi": ("pytorch_mppi", pytorch_mppi),
}
