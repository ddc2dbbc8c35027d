"""A model whose devices descend quadratic losses, and FedBuff (Nguyen et al., 2022) to check a run of it against."""

import json
import sys

import deviceflow
import numpy as np
from deviceflow import Array, Weights

BUFFER, SERVER_RATE = 3, 0.7
START = np.linspace(-1, 1, 5)


def descend(w: Array, device: str) -> Array:
    optimum = np.random.default_rng(int(device.split("/")[1])).normal(size=len(w))
    for _ in range(4):
        w = w - 0.1 * (w - optimum)
    return w


def train(weights: Weights, device: deviceflow.Device) -> tuple[Weights, int]:
    return {"w": descend(weights["w"], device.name)}, 1 + device.seed % 50


def replay(arrivals: list[tuple[str, float, float]]) -> tuple[Array, list[int]]:
    """Take each update's device, and when that was selected and done. Return the last model, and each update's staleness."""
    models, made_at, buffer, staleness = [START], [0.0], [], []
    for device, selected, ended in arrivals:
        version = sum(at <= selected for at in made_at) - 1
        staleness.append(len(models) - 1 - version)
        buffer.append((models[version] - descend(models[version], device)) / np.sqrt(1 + staleness[-1]))
        if len(buffer) == BUFFER:
            models.append(models[-1] - SERVER_RATE * np.mean(buffer, axis=0))
            made_at.append(ended)
            buffer = []
    return models[-1], staleness


if sys.argv[1:] == ["replay"]:
    w, staleness = replay(json.load(sys.stdin))
    print(json.dumps({"w": w.tolist(), "staleness": staleness}))
else:
    deviceflow.run(lambda seed: {"w": START}, train, lambda weights, test: {f"w{i}": x for i, x in enumerate(weights["w"])})
