"""A small neural network in NumPy. Put your own data and model in its place, and keep the three functions."""

import deviceflow
import numpy as np
from deviceflow import Array, Weights

FEATURES, HIDDEN, CLASSES = 20, 32, 10
LEARNING_RATE, EPOCHS, BATCH_SIZE = 0.1, 2, 16


def load_data() -> tuple[Array, Array]:
    """Make up an example for each row of labels.csv: a point near the centre of its class."""
    labels = np.loadtxt("labels.csv", dtype=np.int64, skiprows=1)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(CLASSES, FEATURES))[labels] + rng.normal(scale=1.5, size=(len(labels), FEATURES))
    return points.astype(np.float32), labels


X, Y = load_data()


def init(seed: int) -> Weights:
    """Return the first weights. Every later model has the same names, shapes and types."""
    rng = np.random.default_rng(seed)
    return {
        "w1": rng.normal(scale=FEATURES**-0.5, size=(FEATURES, HIDDEN)).astype(np.float32),
        "b1": np.zeros(HIDDEN, np.float32),
        "w2": rng.normal(scale=HIDDEN**-0.5, size=(HIDDEN, CLASSES)).astype(np.float32),
        "b2": np.zeros(CLASSES, np.float32),
    }


def forward(weights: Weights, x: Array) -> tuple[Array, Array]:
    """Return the hidden layer, and the chance of each class."""
    hidden = np.maximum(x @ weights["w1"] + weights["b1"], 0)
    logits = hidden @ weights["w2"] + weights["b2"]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def train(weights: Weights, device: deviceflow.Device) -> Weights:
    """Return the weights after gradient descent on one device's rows."""
    for _ in range(EPOCHS):
        rows = device.rng.permutation(device.rows)
        for first in range(0, len(rows), BATCH_SIZE):
            batch = rows[first : first + BATCH_SIZE]
            hidden, error = forward(weights, X[batch])
            error[np.arange(len(batch)), Y[batch]] -= 1
            error *= LEARNING_RATE / len(batch)
            hidden_error = (error @ weights["w2"].T) * (hidden > 0)
            weights["w2"] -= hidden.T @ error
            weights["b2"] -= error.sum(axis=0)
            weights["w1"] -= X[batch].T @ hidden_error
            weights["b1"] -= hidden_error.sum(axis=0)
    return weights


def evaluate(weights: Weights, test: deviceflow.Test) -> dict[str, float]:
    """Score a model on the held-out rows. The metrics may have any names."""
    _, chances = forward(weights, X[test.rows])
    labels = Y[test.rows]
    return {
        "loss": -np.log(chances[np.arange(len(labels)), labels]).mean(),
        "accuracy": (chances.argmax(axis=1) == labels).mean(),
    }


if __name__ == "__main__":
    deviceflow.run(init, train, evaluate)
