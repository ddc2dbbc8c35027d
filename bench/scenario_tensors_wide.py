"""A model of WEIGHTS numbers, which each device moves by 1. It costs as little as a user's model can."""

import sys

import deviceflow
import numpy as np
from deviceflow import Weights

LAYERS = 20


def init(seed: int) -> Weights:
    return {f"layer{i}": np.zeros(int(sys.argv[1]) // LAYERS, np.float32) for i in range(LAYERS)}


def train(weights: Weights, device: deviceflow.Device) -> Weights:
    for array in weights.values():
        array += 1
    return weights


def evaluate(weights: Weights, test: deviceflow.Test) -> dict[str, float]:
    return {"least": min(array.min() for array in weights.values()), "most": max(array.max() for array in weights.values())}


if __name__ == "__main__":
    deviceflow.run(init, train, evaluate)
