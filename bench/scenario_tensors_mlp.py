"""One MLP for both sides of a race: `FEATURES HIDDEN ROWS EPOCHS` serves a task, and `... ROUNDS` is the plain loop."""

import sys

import deviceflow
import numpy as np
from deviceflow import Array, Weights

FEATURES, HIDDEN, ROWS, EPOCHS = map(int, sys.argv[1:5])
DEVICES, SELECTED, CLASSES, BATCH_SIZE, LEARNING_RATE = 1000, 100, 10, 10, 0.05

# Devices take overlapping slices of a small table, so that making it takes next to no time.
rng = np.random.default_rng(0)
Y = rng.integers(CLASSES, size=DEVICES + ROWS)
X = rng.standard_normal((len(Y), FEATURES), np.float32) + rng.standard_normal((CLASSES, FEATURES), np.float32)[Y] * 3 / FEATURES**0.5


def init(seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    return {
        "w1": rng.normal(scale=FEATURES**-0.5, size=(FEATURES, HIDDEN)).astype(np.float32),
        "b1": np.zeros(HIDDEN, np.float32),
        "w2": rng.normal(scale=HIDDEN**-0.5, size=(HIDDEN, CLASSES)).astype(np.float32),
        "b2": np.zeros(CLASSES, np.float32),
    }


def forward(weights: Weights, x: Array) -> tuple[Array, Array]:
    hidden = np.maximum(x @ weights["w1"] + weights["b1"], 0)
    logits = hidden @ weights["w2"] + weights["b2"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def descend(weights: Weights, device: int) -> Weights:
    for first in [*range(device, device + ROWS, BATCH_SIZE)] * EPOCHS:
        x, y = X[first : first + BATCH_SIZE], Y[first : first + BATCH_SIZE]
        hidden, error = forward(weights, x)
        error[np.arange(len(y)), y] -= 1
        error *= LEARNING_RATE / len(y)
        hidden_error = (error @ weights["w2"].T) * (hidden > 0)
        weights["w2"] -= hidden.T @ error
        weights["b2"] -= error.sum(axis=0)
        weights["w1"] -= x.T @ hidden_error
        weights["b1"] -= hidden_error.sum(axis=0)
    return weights


def accuracy(weights: Weights) -> float:
    return float((forward(weights, X[:200])[1].argmax(axis=1) == Y[:200]).mean())


def loop(rounds: int) -> None:
    weights = init(1)
    for _ in range(rounds):
        total = {name: np.zeros_like(array) for name, array in weights.items()}
        for device in rng.choice(DEVICES, SELECTED, replace=False):
            for name, array in descend({name: array.copy() for name, array in weights.items()}, int(device)).items():
                total[name] += array
        weights = {name: array / np.float32(SELECTED) for name, array in total.items()}
    print(accuracy(weights))


if __name__ == "__main__" and len(sys.argv) > 5:
    loop(int(sys.argv[5]))
elif __name__ == "__main__":
    deviceflow.run(
        init,
        lambda weights, device: descend(weights, int(device.name.rpartition("/")[2])),
        lambda weights, test: {"accuracy": accuracy(weights)},
    )
