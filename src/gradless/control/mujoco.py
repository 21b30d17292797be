"""MuJoCo's physics as a controller's dynamics."""

import weakref
from typing import Any

import numpy as np
import psutil

from gradless.arrays import FloatArray
from gradless.core.checks import import_extra, require_memory, whole_number


class MujocoDynamics:
    """Steps a `mujoco.MjModel` with `mujoco.rollout`, for `Controller(..., batch=True)`.

    The state is `qpos`, `qvel` and `act`, in that order, and the control is `ctrl`.

    Parameters
    ----------
    model
        Changes to it take effect at the next step.
    substeps
        The number of physics steps for which each control is held.
    sensors
        Append `sensordata` to the state, so that a cost can use sites and contacts. As in MuJoCo,
        the readings are from the start of the last physics step.
    threads
        By default, one a core.

    Examples
    --------
    >>> import mujoco
    >>> model = mujoco.MjModel.from_xml_string(
    ...     '<mujoco><worldbody><body><joint name="j" type="slide" axis="1 0 0"/>'
    ...     '<geom size=".1" mass="1"/></body></worldbody>'
    ...     '<actuator><motor joint="j"/></actuator></mujoco>'
    ... )
    >>> dynamics = MujocoDynamics(model, substeps=500)
    >>> dynamics(dynamics.state(mujoco.MjData(model)), [2.0]).round(2)
    array([1., 2.])
    """

    def __init__(
        self, model: Any, *, substeps: int = 1, sensors: bool = False, threads: int | None = None
    ) -> None:
        self._mujoco = mujoco = import_extra("mujoco", "mujoco")
        if not isinstance(model, mujoco.MjModel):
            raise TypeError(f"model = {model!r} must be a mujoco.MjModel.")
        self.model, self._substeps = model, whole_number("substeps", substeps)
        self._sensors = model.nsensordata if sensors else 0
        self._parts = mujoco.mjtState.mjSTATE_FULLPHYSICS
        # MuJoCo's own state begins with the time.
        self._size = mujoco.mj_stateSize(model, self._parts) - 1
        cores = psutil.cpu_count(logical=False) or 1
        threads = cores if threads is None else whole_number("threads", threads)
        self._data = [mujoco.MjData(model) for _ in range(threads)]
        self._pool = import_extra("mujoco.rollout", "mujoco").Rollout(nthread=threads)
        weakref.finalize(self, self._pool.close)

    @property
    def bounds(self) -> list[tuple[float, float]]:
        """The actuators' control ranges, for the controller's `bounds`."""
        limits = zip(self.model.actuator_ctrllimited, self.model.actuator_ctrlrange, strict=True)
        return [tuple(pair) if limited else (-np.inf, np.inf) for limited, pair in limits]

    def state(self, data: Any) -> FloatArray:
        """Return the state of a `mujoco.MjData`, for `act`."""
        full = np.empty(self._size + 1)
        self._mujoco.mj_getState(self.model, data, full, self._parts)
        return np.concatenate([full[1:], data.sensordata[: self._sensors]])

    def __call__(self, x: Any, u: Any) -> FloatArray:
        """Return the next state, or one for each row."""
        x, u = np.asarray(x, float), np.asarray(u, float)
        return self.rollout(x, u.reshape(-1, 1, u.shape[-1])).reshape(x.shape)

    def rollout(self, state: FloatArray, controls: FloatArray) -> FloatArray:
        """Return the states that follow controls of shape (rollouts, steps, actuators).

        Where the physics became unstable, they are NaN.
        """
        size, hold, model = self._size, self._substeps, self.model
        for name, given, needed in (
            ("state", state.shape[-1], size + self._sensors),
            ("control", controls.shape[-1], model.nu),
        ):
            if given != needed:
                raise ValueError(f"The {name} has length {given}, but the model's has {needed}.")
        count, steps, _ = controls.shape
        numbers = count * steps * hold * (size + model.nsensordata + model.nu)
        require_memory(8 * numbers, f"{count:,} rollouts", "Use fewer samples or steps.")
        start = np.insert(np.atleast_2d(state)[:, :size], 0, 0.0, axis=1)
        full, readings = self._pool.rollout(model, self._data, start, controls.repeat(hold, axis=1))
        full, readings = full[:, hold - 1 :: hold], readings[:, hold - 1 :: hold]
        states = np.concatenate([full[..., 1:], readings[..., : self._sensors]], axis=-1)
        # MuJoCo resets an unstable simulation, and its clock then falls behind.
        due = model.opt.timestep * (hold * np.arange(1, steps + 1) - 0.5)
        states[full[..., 0] < due] = np.nan
        return states
