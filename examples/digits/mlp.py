"""A perceptron with one hidden layer for handwritten digits, in NumPy. With --mu, it trains as FedProx does."""

import argparse

import deviceflow
import numpy as np
from deviceflow import Array, Weights

SHAPES = {"0": (32, 64), "2": (10, 32)}  # The layers have the names and shapes that PyTorch gives them in mlp_torch.py.
LEARNING_RATE, EPOCHS, BATCH_SIZE = 0.1, 5, 10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--mu", type=float, default=0, help="how hard the weights are pulled towards the global model")
MU = parser.parse_args().mu

TABLE = np.loadtxt("digits.csv.gz", delimiter=",", skiprows=1, dtype=np.float32)
IMAGES, DIGITS = TABLE[:, :64] / 16, TABLE[:, 64].astype(np.int64)


def init(seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    weights = {}
    for layer, (outputs, inputs) in SHAPES.items():
        weights[f"{layer}.weight"] = rng.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)).astype(np.float32)
        weights[f"{layer}.bias"] = np.zeros(outputs, np.float32)
    return weights


def batches(device: deviceflow.Device) -> list[Array]:
    """Return the rows of each step that a device takes."""
    cuts = range(BATCH_SIZE, len(device.rows), BATCH_SIZE)
    return [batch for _ in range(EPOCHS) for batch in np.split(device.rng.permutation(device.rows), cuts)]


def predict(weights: Weights, rows: Array) -> tuple[Array, Array]:
    """Return the hidden layer, and the logarithm of each digit's chance."""
    hidden = np.maximum(IMAGES[rows] @ weights["0.weight"].T + weights["0.bias"], 0)
    logits = hidden @ weights["2.weight"].T + weights["2.bias"]
    return hidden, logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def gradients(weights: Weights, rows: Array) -> Weights:
    """Return the gradients of the rows' mean cross-entropy."""
    hidden, log_chances = predict(weights, rows)
    at_output = (np.exp(log_chances) - np.eye(10, dtype=np.float32)[DIGITS[rows]]) / len(rows)
    at_hidden = at_output @ weights["2.weight"] * (hidden > 0)
    return {
        "0.weight": at_hidden.T @ IMAGES[rows],
        "0.bias": at_hidden.sum(axis=0),
        "2.weight": at_output.T @ hidden,
        "2.bias": at_output.sum(axis=0),
    }


def train(weights: Weights, device: deviceflow.Device) -> Weights:
    start = {name: array.copy() for name, array in weights.items()}
    for rows in batches(device):
        for name, gradient in gradients(weights, rows).items():
            weights[name] -= LEARNING_RATE * (gradient + MU * (weights[name] - start[name]))
    return weights


def evaluate(weights: Weights, test: deviceflow.Test) -> dict[str, float]:
    _, log_chances = predict(weights, test.rows)
    digits = DIGITS[test.rows]
    return {"loss": -np.take_along_axis(log_chances, digits[:, None], 1).mean(), "accuracy": (log_chances.argmax(1) == digits).mean()}


if __name__ == "__main__":
    deviceflow.run(init, train, evaluate)
