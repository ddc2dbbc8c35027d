"""The peer of the fleet scenario: a NumPy loop over devices that only computes.

It reads the devices' rows, trains each device from a model of zeros, and averages the updates.
Each epoch is one step over all of a device's rows, which suits NumPy best; a step
for each row would take twenty times as many calls. Which weights each device uses is worked out before
the clock starts. It prints the seconds that the loop took, and writes the weights.
"""

import sys
import time

import numpy as np


def main(folder: str, devices: int, rows: int, size: int, epochs: int, rate: float) -> None:
    features = np.fromfile(f"{folder}/features", np.uint32).reshape(devices, rows, -1).astype(np.intp)
    labels = np.fromfile(f"{folder}/labels", np.uint8).reshape(devices, rows).astype(np.float64)
    model, total, row_numbers = np.zeros(size), np.zeros(size), np.arange(rows)[:, None]

    prepared = []
    for device in range(devices):
        used, slots = np.unique(features[device], return_inverse=True)
        prepared.append((used, (slots.reshape(rows, -1) + row_numbers * len(used)).ravel(), labels[device]))

    began = time.perf_counter()
    for used, cells, y in prepared:
        x = np.bincount(cells, minlength=rows * len(used)).reshape(rows, -1).astype(np.float64)
        before = model[used]
        weights, step = before.copy(), x.T * (rate / rows)
        for _ in range(epochs):
            weights += step @ (y - 1 / (1 + np.exp(-(x @ weights))))
        total[used] += weights - before
    model += total / devices
    print(time.perf_counter() - began)
    model.tofile(f"{folder}/weights")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]), float(sys.argv[6]))
