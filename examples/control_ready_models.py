"""Close the loop on each of the ready models, and print where it ends."""

import numpy as np

from gradless.problems import car, cart_pole, pendulum, point_mass, quadrotor


def run(task, seconds):
    states, _ = task.simulate(task.controller(seed=0), round(seconds / task.dt))
    return states


scene = point_mass.task()
states = run(scene, 8)
miss = np.linalg.norm(states[-1, :2] - scene.params["goal"])
clearance = point_mass.clearance(states, scene.params["obstacles"])
print(f"point mass: miss={miss:.3f} clearance={clearance:.3f}")

print(f"pendulum: height={np.cos(run(pendulum.task(), 5)[-1, 0]):.3f}")

position, _, angle, _ = run(cart_pole.task(), 6)[-1]
print(f"cart-pole: pole_height={np.cos(angle):.3f} position={position:.3f}")

track = car.task()
places = run(track, 20)[:, :2]
laps = np.unwrap(np.arctan2(places[:, 1], places[:, 0]))[-1] / (2 * np.pi)
i, j = ((places - track.params["origin"]) / track.params["cell"]).astype(int).T
off_track = np.sum(track.params["map"][i, j] >= car.OFF_TRACK_COST)
print(f"car: laps={laps:.2f} steps_off_track={off_track}")

flight = quadrotor.task()
print(f"quadrotor: hover_miss={np.linalg.norm(run(flight, 4)[-1, :3] - flight.params['goal']):.3f}")
