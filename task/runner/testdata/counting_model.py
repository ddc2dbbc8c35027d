"""A model whose weights tell what happened. Its arguments are its size, and whether some devices are to go wrong."""

import sys
from collections.abc import Sequence

import deviceflow
import numpy as np
from deviceflow import Weights

print("Loading.", flush=True)  # This must not be taken for an answer.
SIZE, FAULTY = int(sys.argv[1]), "faulty" in sys.argv


def init(seed: int) -> Weights:
    return {"w": np.full((SIZE, 2), seed, np.float32), "turns": np.array(0.0), "counter": np.zeros(1, np.int64)}


def train(weights: Weights, device: deviceflow.Device) -> tuple[Weights, int]:
    number = int(device.name.rpartition("/")[2])
    device.state["turns"] = device.state.get("turns", np.array(0)) + 1
    weights["turns"] = device.state["turns"].astype(np.float64)
    weights["counter"] += 3
    weights["w"] = (weights["w"] * 0.9 + device.rng.standard_normal(2, np.float32)).T.copy().T  # It is no longer in C's order.
    if FAULTY and device.round == 1:
        go_wrong(weights, number)
    return weights, 1 + number


def go_wrong(weights: Weights, number: int) -> None:
    if number == 0:
        weights["v"] = weights.pop("w")
    elif number == 1:
        weights["w"] = weights["w"].T
    elif number == 2:
        weights["w"] = weights["w"].astype(np.float64)
    elif number == 3:
        weights["w"][-1, -1] = np.nan
    elif number == 4:
        del weights["counter"]
    elif number == 5:
        raise ValueError("out of luck")


def evaluate(weights: Weights, test: deviceflow.Test) -> dict[str, float]:
    return {
        "loss": np.abs(weights["w"]).mean(),
        "turns": float(weights["turns"]),
        "counter": weights["counter"][0],
        "held_out": len(test.labels),
        "unknown": float("nan"),
    }


def aggregate(weights: Weights, updates: Sequence[deviceflow.Update], state: Weights) -> Weights:
    """Do as the built-in momentum does."""
    if FAULTY:
        return {}
    deltas = [update.delta() for update in updates]
    for name, array in weights.items():
        mean = sum(update.weight * delta[name] for update, delta in zip(updates, deltas))
        state[name] = 0.9 * state.get(name, np.zeros(())) + mean
        weights[name] = (array + (np.round(mean) if name == "counter" else state[name])).astype(array.dtype)
    return weights


if __name__ == "__main__":
    deviceflow.run(init, train, evaluate, aggregate)
