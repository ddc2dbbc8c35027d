"""A DeviceFlow operator: logistic regression by stochastic gradient descent, in plain Python.

It reads one line of JSON for each device, and prints one. docs/operators.md describes them.
"""

import argparse
import json
import math
import sys
from typing import TypedDict


class Model(TypedDict):
    """The global weights. Those that it leaves out are zero."""

    version: int
    size: int
    indices: list[int]
    values: list[float]


class Turn(TypedDict):
    """What this operator reads of every line."""

    device: str
    features: list[list[int]]
    labels: list[int]


class Update(TypedDict):
    """How training moved the weights."""

    samples: int
    indices: list[int]
    deltas: list[float]


def train(turn: Turn, model: dict[int, float], rate: float, epochs: int) -> Update:
    weights = {feature: model.get(feature, 0.0) for row in turn["features"] for feature in row}
    for _ in range(epochs):
        for row, label in zip(turn["features"], turn["labels"]):
            chance = (1 + math.tanh(sum(weights[feature] for feature in row) / 2)) / 2
            for feature in row:
                weights[feature] += rate * (label - chance)
    deltas = [weight - model.get(feature, 0.0) for feature, weight in weights.items()]
    return {"samples": len(turn["labels"]), "indices": list(weights), "deltas": deltas}


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--learning-rate", type=float, default=0.001)
    flags.add_argument("--epochs", type=int, default=10)
    options = flags.parse_args()

    weights: dict[int, float] = {}
    for line in sys.stdin:
        turn = json.loads(line)
        if "model" in turn:  # only the first line of each round has it
            model: Model = turn["model"]
            weights = dict(zip(model["indices"], model["values"]))
        update = train(turn, weights, options.learning_rate, options.epochs)
        print(json.dumps({"device": turn["device"], "update": update}), flush=True)


if __name__ == "__main__":
    main()
