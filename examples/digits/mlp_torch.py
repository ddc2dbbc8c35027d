"""The twin of mlp.py in PyTorch. It takes that program's data, first weights and batches, so the two agree to rounding."""

import deviceflow
import torch  # type: ignore[import-not-found]
from deviceflow import Weights
from mlp import DIGITS, IMAGES, LEARNING_RATE, MU, batches, init

torch.set_num_threads(1)  # DeviceFlow starts a process for each core.
images, digits = torch.from_numpy(IMAGES), torch.from_numpy(DIGITS)
network = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
cross_entropy = torch.nn.CrossEntropyLoss()


def load(weights: Weights) -> None:
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})


def train(weights: Weights, device: deviceflow.Device) -> Weights:
    load(weights)
    start = [parameter.detach().clone() for parameter in network.parameters()]
    optimizer = torch.optim.SGD(network.parameters(), lr=LEARNING_RATE)
    for rows in batches(device):
        distance = sum(((now - before) ** 2).sum() for now, before in zip(network.parameters(), start, strict=True))
        optimizer.zero_grad()
        (cross_entropy(network(images[rows]), digits[rows]) + MU / 2 * distance).backward()
        optimizer.step()
    return {name: tensor.numpy() for name, tensor in network.state_dict().items()}


def evaluate(weights: Weights, test: deviceflow.Test) -> dict[str, float]:
    load(weights)
    with torch.no_grad():
        logits, truth = network(images[test.rows]), digits[test.rows]
    return {"loss": cross_entropy(logits, truth).item(), "accuracy": (logits.argmax(1) == truth).double().mean().item()}


if __name__ == "__main__":
    deviceflow.run(init, train, evaluate)
