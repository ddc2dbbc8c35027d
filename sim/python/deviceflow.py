"""Train a model of your own in DeviceFlow's tasks. This module needs only NumPy.

    import deviceflow

    def init(seed): ...              # returns the first weights, a dict of arrays
    def train(weights, device): ...  # returns the weights after one device's training
    def evaluate(weights, test): ... # returns a dict of metrics

    deviceflow.run(init, train, evaluate)

DeviceFlow puts the module on the path of a task's programs. `deviceflow new --module` prints it.
"""

from __future__ import annotations

import json
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Weights = dict[str, Array]
_Line = dict[str, Any]

_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1"}
_TYPE_NAMES = {np.dtype(code): name for name, code in _TYPES.items()}
_SMALL_BYTES = 1 << 16  # Arrays are gathered up to this size, and written together.
_PIECE_VALUES = 1 << 16


def _take_output() -> BinaryIO:
    """Keep standard output for answers. Whatever anyone prints from now on goes to the log."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return answers


# The variable is removed so that the program's own children, such as a data loader's workers, leave their output alone.
_answers = _take_output() if os.environ.pop("DEVICEFLOW_ASKS", "") else None


class Rows:
    """Examples from a dataset of the task."""

    def __init__(self, line: _Line) -> None:
        self._line = line

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """The row numbers, from 0, that were dealt from a table of labels."""
        return np.array(self._line.get("rows", ()), dtype=np.int64)

    @cached_property
    def features(self) -> NDArray[np.int64]:
        """For each row of a click dataset, its categories, hashed to numbers below the task's model_size."""
        return np.array(self._line.get("features", ()), dtype=np.int64)

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """For each row of a click dataset, 0 or 1."""
        return np.array(self._line.get("labels", ()), dtype=np.int64)


class Device(Rows):
    """One device in one round."""

    def __init__(self, line: _Line) -> None:
        super().__init__(line)
        self.name: str = line["device"]
        self.grade: str = line["grade"]
        self.round: int = line["round"]
        self.seed: int = line["seed"]  # It differs by the task's seed, the round and the device.

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers that are the same in every run of the task."""
        return np.random.default_rng(self.seed)

    @cached_property
    def state(self) -> Weights:
        """Arrays that the device keeps between rounds. The dict is empty at first, and changes to it are saved."""
        return load(self._line["state"]) if "state" in self._line else {}


class Test(Rows):
    """The held-out examples. If the task has several datasets, take them from `datasets`."""

    def __init__(self, datasets: Mapping[str, _Line]) -> None:
        super().__init__(next(iter(datasets.values())) if len(datasets) == 1 else {})
        self.datasets = {name: Rows(line) for name, line in datasets.items()}
        self.round = 0


@dataclass
class Update:
    """What one device sent to the server."""

    device: str
    samples: int
    staleness: int  # The device began from a model that is now so many versions old.
    weight: float  # This is its share in the built-in average.
    path: str

    def delta(self) -> Weights:
        """Read how the device moved the weights."""
        return load(self.path)


Init = Callable[[int], Mapping[str, Array]]
Train = Callable[[Weights, Device], "Mapping[str, Array] | tuple[Mapping[str, Array], int]"]
Evaluate = Callable[[Weights, Test], Mapping[str, Any]]
Aggregate = Callable[[Weights, Sequence[Update], Weights], Mapping[str, Array]]


def run(
    init: Init | None = None,
    train: Train | None = None,
    evaluate: Evaluate | None = None,
    aggregate: Aggregate | None = None,
) -> None:
    """Answer DeviceFlow's questions until the task ends. Each function gets arrays of its own, and may change them.

    init(seed) returns the first weights.
    train(weights, device) returns new weights, or those and the number of samples, which is otherwise the device's rows.
    evaluate(weights, test) returns numbers by name.
    aggregate(weights, updates, state) returns the next model. Changes to the dict `state` are saved.
    """
    if _answers is None:
        sys.exit("This program is a model for a task that has `model`. Start it with: deviceflow run task.yaml")
    program = _Program(init, train, evaluate, aggregate)
    for text in sys.stdin.buffer:
        _answers.write(json.dumps(program.answer(json.loads(text.decode()))).encode() + b"\n")
        _answers.flush()


class FlowerClient(Protocol):
    """What `flower` uses of a `flwr.client.NumPyClient`."""

    def get_parameters(self, config: dict[str, Any]) -> list[Array]: ...

    def fit(self, parameters: list[Array], config: dict[str, Any]) -> tuple[list[Array], int, dict[str, Any]]: ...

    def evaluate(self, parameters: list[Array], config: dict[str, Any]) -> tuple[float, int, dict[str, Any]]: ...


def flower(client: Callable[[Rows], FlowerClient], config: Mapping[str, Any] | None = None) -> None:
    """Run Flower's `NumPyClient`s. `client` makes one for a Device, to fit, or for a Test, to evaluate.

    The client that gives the first weights is made for row 0 alone, since data loaders refuse to be empty.
    Their methods get `config`, with `server_round` added. NumPy's and PyTorch's global generators are seeded first.
    """

    def make(rows: Rows, seed: int) -> FlowerClient:
        np.random.seed(seed)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)
        return client(rows)

    def named(arrays: Iterable[Array]) -> Weights:
        return {str(i): array for i, array in enumerate(arrays)}

    def listed(weights: Weights) -> list[Array]:
        return [weights[str(i)] for i in range(len(weights))]

    def configured(number: int) -> dict[str, Any]:
        return {**(config or {}), "server_round": number}

    def init(seed: int) -> Weights:
        return named(make(Rows({"rows": [0]}), seed).get_parameters(configured(0)))

    def train(weights: Weights, device: Device) -> tuple[Weights, int]:
        arrays, samples, _ = make(device, device.seed).fit(listed(weights), configured(device.round))
        return named(arrays), samples

    def evaluate(weights: Weights, test: Test) -> dict[str, Any]:
        loss, samples, metrics = make(test, test.round).evaluate(listed(weights), configured(test.round))
        if samples == 0:  # The client has no evaluate of its own, or no examples.
            return {}
        return {"loss": loss, **{name: value for name, value in metrics.items() if not isinstance(value, (str, bytes))}}

    run(init, train, evaluate)


def load(path: str) -> Weights:
    """Read a safetensors file."""
    with open(path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        start = file.tell()
        arrays = {}
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            if entry["dtype"] not in _TYPES:
                raise TypeError(f"tensor {name!r} has type {entry['dtype']}, which NumPy lacks")
            arrays[name] = np.empty(entry["shape"], _TYPES[entry["dtype"]])
            file.seek(start + entry["data_offsets"][0])
            file.readinto(arrays[name].reshape(-1).view(np.uint8).data)
    return arrays


def save(path: str, weights: Mapping[str, Array]) -> None:
    """Write a safetensors file."""
    arrays = _arrays(weights)
    _write(path, _header(arrays), arrays.values())


def _arrays(weights: Mapping[str, Array]) -> Weights:
    if not isinstance(weights, Mapping):
        raise TypeError(f"expected a dict of arrays, not {type(weights).__name__}")
    return {name: np.asarray(array, order="C") for name, array in weights.items()}


def _header(arrays: Weights) -> bytes:
    entries, offset = {}, 0
    for name, array in arrays.items():
        if array.dtype not in _TYPE_NAMES:
            raise TypeError(f"tensor {name!r} has type {array.dtype}; use floats or signed integers")
        end = offset + array.nbytes
        entries[name] = {"dtype": _TYPE_NAMES[array.dtype], "shape": array.shape, "data_offsets": (offset, end)}
        offset = end
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _write(path: str, header: bytes, arrays: Iterable[Array]) -> None:
    # A file that exists is written over and then cut, which is several times as fast as emptying it first.
    file = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
    try:
        pending, size = bytearray(header), len(header)
        for array in arrays:
            size += array.nbytes
            if len(pending) + array.nbytes <= _SMALL_BYTES:
                pending += array.tobytes()
                continue
            _write_all(file, pending)
            _write_all(file, array.reshape(-1).view(np.uint8).data)
            pending = bytearray()
        _write_all(file, pending)
        if os.lseek(file, 0, os.SEEK_END) != size:
            os.ftruncate(file, size)
    finally:
        os.close(file)


def _write_all(file: int, data: bytearray | memoryview) -> None:
    while data:
        data = data[os.write(file, data) :]


def _differences(after: Weights, before: Weights) -> Iterator[Array]:
    """Yield the values of after - before, in pieces that stay in the processor's cache until they are written."""
    for name, old in before.items():
        if old.dtype.kind == "i" and np.any((after[name] > old) != (np.subtract(after[name], old) > 0)):
            raise OverflowError(f"tensor {name!r} moved further than its type, {old.dtype}, can hold; use a wider type")
        if old.size <= _PIECE_VALUES:
            yield np.asarray(after[name] - old, order="C")
            continue
        new, old = after[name].reshape(-1), old.reshape(-1)
        for first in range(0, old.size, _PIECE_VALUES):
            yield new[first : first + _PIECE_VALUES] - old[first : first + _PIECE_VALUES]


def _alike(a: Weights, b: Weights) -> bool:
    return a.keys() == b.keys() and all(a[name].shape == array.shape and a[name].dtype == array.dtype for name, array in b.items())


def _metric(name: str, value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(value) else None
    except (TypeError, ValueError):
        raise TypeError(f"the metric {name!r} must be one number, not {value!r:.80}") from None


def _need(function: Any, name: str) -> Any:
    if function is None:
        raise TypeError(f"the task needs the function {name}, and deviceflow.run was not given it")
    return function


class _Program:
    """The program's side of the line protocol in docs/operators.md."""

    def __init__(self, init: Init | None, train: Train | None, evaluate: Evaluate | None, aggregate: Aggregate | None) -> None:
        self._init, self._train, self._evaluate, self._aggregate = init, train, evaluate, aggregate
        self._model: Weights = {}
        self._header = b""  # The model's header is also that of every update.
        self._copy: Weights = {}
        self._test = Test({})

    def answer(self, line: _Line) -> _Line:
        answer = {"device": line["device"]} if "device" in line else {}
        try:
            if "model" in line:
                self._model = {}  # If loading fails, no device may go on with the model before.
                self._model = load(line["model"]["path"])
                self._header = _header(self._model)
            return {**answer, **getattr(self, line.get("call", "train"))(line)}
        except Exception as error:  # noqa: BLE001 - It fails one device, and the program goes on with the next.
            traceback.print_exc()
            return {**answer, "error": f"{type(error).__name__}: {error}"}

    def init(self, line: _Line) -> _Line:
        return {"model": {"path": _save_as("model", line, _need(self._init, "init")(line["seed"]))}}

    def train(self, line: _Line) -> _Line:
        device = Device(line)
        for name, array in self._model.items():
            self._copy[name] = array.copy()  # Replacing the last copy piece by piece lets its memory be used again.
        weights = dict(self._copy)
        samples = len(line.get("rows") or line.get("labels") or ()) or 1
        if "update" in line:  # An earlier operator has trained, and this one goes on from there.
            samples = line["update"]["samples"]
            for name, delta in load(line["update"]["path"]).items():
                weights[name] += delta
        trained = _need(self._train, "train")(weights, device)
        if isinstance(trained, tuple):
            trained, samples = trained
        trained, path = _arrays(trained), _path("update", line)
        if _alike(trained, self._model):
            _write(path, self._header, _differences(trained, self._model))
        else:
            save(path, trained)  # DeviceFlow refuses it, and says why.
        answer: _Line = {"update": {"samples": int(samples), "path": path}}
        if "state" in vars(device):
            answer["state"] = _save_as("state", line, device.state)
        return answer

    def evaluate(self, line: _Line) -> _Line:
        if "test" in line:
            self._test = Test(line["test"])
        self._test.round = line["round"]
        metrics = self._evaluate(self._model, self._test) if self._evaluate else {}
        if not isinstance(metrics, Mapping):
            raise TypeError(f"evaluate must return a dict, as in {{'accuracy': 0.9}}, not {type(metrics).__name__}")
        return {"metrics": {name: _metric(name, value) for name, value in metrics.items()}}

    def aggregate(self, line: _Line) -> _Line:
        state = load(line["state"]) if "state" in line else {}
        model = _need(self._aggregate, "aggregate")(self._model, [Update(**update) for update in line["updates"]], state)
        return {"model": {"path": _save_as("model", line, model)}, "state": _save_as("state", line, state)}


def _path(name: str, line: _Line) -> str:
    return f"{line['out']}{os.sep}{name}.safetensors"


def _save_as(name: str, line: _Line, weights: Mapping[str, Array]) -> str:
    path = _path(name, line)
    save(path, weights)
    return path
