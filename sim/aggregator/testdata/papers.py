"""The server's side of five papers. It reads a method and rounds of updates as JSON, and prints the model after each round."""

import json
import sys

import numpy as np

given = json.load(sys.stdin)
method, x = given["method"], np.array(given["model"])
eta, beta1, beta2, tau = given["settings"]
m, v = np.zeros_like(x), np.full_like(x, tau**2)
models = []
for updates in given["rounds"]:
    deltas, samples, staleness = (np.array([u[key] for u in updates]) for key in ("deltas", "samples", "staleness"))
    delta = np.average(deltas, axis=0, weights=samples)
    if method == "average":  # McMahan and others, 2017
        x = x + eta * delta
    elif method == "momentum":  # Hsu, Qi and Brown, 2019
        m = beta1 * m + delta
        x = x + eta * m
    elif method == "fedbuff":  # Nguyen and others, 2022
        x = x + eta * (deltas / np.sqrt(1 + staleness)[:, None]).sum(axis=0) / len(updates)
    else:  # Reddi and others, 2021
        m = beta1 * m + (1 - beta1) * delta
        if method == "adam":
            v = beta2 * v + (1 - beta2) * delta**2
        else:
            v = v - (1 - beta2) * delta**2 * np.sign(v - delta**2)
        x = x + eta * m / (np.sqrt(v) + tau)
    models.append(x.tolist())
print(json.dumps(models))
