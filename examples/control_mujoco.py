"""Swing a two-link MuJoCo arm, against gravity, until its tip is on a target."""

import mujoco
import numpy as np

import gradless as gl
from gradless.control.mujoco import MujocoDynamics

ARM = """
<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" damping="0.5"/>
    <geom type="capsule" size="0.03" fromto="0 0 0 0 0 -0.5" mass="0.5" contype="0"/>
    <motor ctrlrange="-8 8"/>
  </default>
  <worldbody>
    <body>
      <joint name="shoulder"/> <geom/>
      <body pos="0 0 -0.5"> <joint name="elbow"/> <geom/> <site name="tip" pos="0 0 -0.5"/> </body>
    </body>
  </worldbody>
  <actuator> <motor joint="shoulder"/> <motor joint="elbow"/> </actuator>
  <sensor> <framepos objtype="site" objname="tip"/> </sensor>
</mujoco>
"""
SUBSTEPS = 3


def cost(x, u, p):
    # One row a rollout: two angles, two rates, and the sensor's three coordinates.
    rates, tip = x[:, 2:4], x[:, 4:]
    return np.linalg.norm(tip - p["target"], axis=1) + 0.002 * np.sum(rates**2, axis=1)


model = mujoco.MjModel.from_xml_string(ARM)
data = mujoco.MjData(model)
dynamics = MujocoDynamics(model, substeps=SUBSTEPS, sensors=True)
target = np.array([0.6, 0.0, 0.4])
controller = gl.Controller(
    dynamics,
    cost,
    horizon=15,
    sigma=[0.7, 0.4],
    bounds=dynamics.bounds,
    samples=64,
    params={"target": target},
    batch=True,
    seed=0,
)

for _ in range(80):
    data.ctrl = controller.act(dynamics.state(data))
    mujoco.mj_step(model, data, SUBSTEPS)

print(f"After {data.time:.1f} s: miss={np.linalg.norm(data.site('tip').xpos - target):.3f} m")
