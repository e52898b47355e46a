"""The twelve benchmark workloads, each written once against a peer's array functions `xp`.

One call of a workload returns `loss(xp, params, data)`. Where `rate` is set, the same call also
updates every parameter: p -= rate * d loss / d p, with a momentum buffer where `momentum` is set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

F32, F64 = np.float32, np.float64
Arrays = dict[str, Any]


def noise(shape: tuple[int, ...], seed: int, scale: float, dtype: type) -> np.ndarray:
    """Uniform values in [-scale, scale): element i is SplitMix64's output for seed * 2^32 + i."""
    z = np.arange(int(np.prod(shape)), dtype=np.uint64) + np.uint64(seed << 32)
    z = z + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z = z ^ (z >> np.uint64(31))
    unit = (z >> np.uint64(11)).astype(F64) * 2.0**-53
    return (scale * (2 * unit - 1)).astype(dtype).reshape(shape)


def labels(count: int, classes: int, seed: int) -> np.ndarray:
    return np.floor((noise((count,), seed, 1, F64) + 1) / 2 * classes).astype(np.int64)


def one_hot(count: int, classes: int, seed: int) -> np.ndarray:
    return np.eye(classes, dtype=F32)[labels(count, classes, seed)]


@dataclass
class Workload:
    params: Arrays
    data: Arrays
    loss: Callable[[Any, Arrays, Arrays], Any]
    rate: float = 0.0
    momentum: float = 0.0


def rosenbrock() -> Workload:
    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        x = p["x"]
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    return Workload({"x": np.array([2.0, 2.0])}, {}, loss, rate=0.001)


def hierarchical() -> Workload:
    """Negative log density of a varying-intercept, varying-slope regression."""

    def normal(xp: Any, value: Any, mean: Any, log_sd: Any) -> Any:
        return xp.sum(0.5 * ((value - mean) * xp.exp(-log_sd)) ** 2 + log_sd)

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        top = p["top"]
        fit = p["a"][d["group"]] + p["b"][d["group"]] * d["x"]
        priors = normal(xp, p["a"], top[0], top[1]) + normal(xp, p["b"], top[2], top[3])
        return normal(xp, d["y"], fit, top[4]) + priors + 0.5 * xp.sum(top**2)

    params = {"top": noise((5,), 1, 0.1, F64), "a": noise((85,), 2, 1, F64), "b": noise((85,), 3, 1, F64)}
    data = {"group": labels(919, 85, 4), "x": noise((919,), 5, 1, F64), "y": noise((919,), 6, 2, F64)}
    return Workload(params, data, loss, rate=1e-6)


def pendulum() -> Workload:
    """Fit gravity and damping through 1000 Runge-Kutta steps."""

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        gravity, damping, h = p["k"][0], p["k"][1], 0.01

        def pull(angle: Any, speed: Any) -> Any:
            return -gravity * xp.sin(angle) - damping * speed

        def step(state: tuple, target: Any) -> tuple:
            q, v, error = state
            a1 = pull(q, v)
            v2 = v + h / 2 * a1
            a2 = pull(q + h / 2 * v, v2)
            v3 = v + h / 2 * a2
            a3 = pull(q + h / 2 * v2, v3)
            v4 = v + h * a3
            a4 = pull(q + h * v3, v4)
            q = q + h / 6 * (v + 2 * v2 + 2 * v3 + v4)
            return q, v + h / 6 * (a1 + 2 * a2 + 2 * a3 + a4), error + (q - target) ** 2

        return xp.fold(step, (d["start"][0], d["start"][1], d["start"][2]), d["targets"])[2] / 1000

    data = {"start": np.array([1.0, 0.0, 0.0]), "targets": noise((1000,), 1, 1, F64)}
    return Workload({"k": np.array([9.8, 0.2])}, data, loss, rate=0.001)


def letters() -> Workload:
    """The 32-64-32 softsign letter classifier, 200 samples a step."""

    def softsign(xp: Any, x: Any) -> Any:
        return x / (1 + xp.abs(x))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        hidden = softsign(xp, xp.dot(d["x"], p["w1"]) + p["b1"])
        return xp.mean((softsign(xp, xp.dot(hidden, p["w2"]) + p["b2"]) - d["y"]) ** 2)

    shapes = {"w1": (32, 64), "b1": (64,), "w2": (64, 32), "b2": (32,)}
    params = {name: noise(shape, i + 1, 0.2, F32) for i, (name, shape) in enumerate(shapes.items())}
    data = {"x": np.sign(noise((200, 32), 5, 1, F32)), "y": np.sign(noise((200, 32), 6, 1, F32))}
    return Workload(params, data, loss, rate=0.5)


def logistic() -> Workload:
    """Logistic regression on 400 rows of 784 features, written the naive way."""

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        prob = 1 / (1 + xp.exp(-xp.dot(d["x"], p["w"]) - p["b"]))
        entropy = -d["y"] * xp.log(prob) - (1 - d["y"]) * xp.log(1 - prob)
        return xp.mean(entropy) + 0.01 * xp.sum(p["w"] ** 2)

    params = {"w": noise((784,), 1, 0.05, F64), "b": np.array(0.0)}
    data = {"x": noise((400, 784), 2, 1, F64), "y": labels(400, 2, 3).astype(F64)}
    return Workload(params, data, loss, rate=0.1)


def formula() -> Workload:
    """2a + b^10 over a million elements; the result is the whole array."""
    data = {"a": noise((1_000_000,), 1, 1, F64), "b": noise((1_000_000,), 2, 1, F64)}
    return Workload({}, data, lambda xp, p, d: 2 * d["a"] + d["b"] ** 10)


def mixture() -> Workload:
    """Negative log likelihood of 200,000 points under eight Gaussians."""

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        z = (d["x"][:, None] - p["mean"]) * xp.exp(-p["log_sd"])
        weight = p["logit"] - xp.logsumexp(p["logit"], 0)
        return -xp.mean(xp.logsumexp(weight - p["log_sd"] - 0.5 * z**2, 1))

    params = {"mean": noise((8,), 1, 3, F64), "log_sd": noise((8,), 2, 0.5, F64), "logit": noise((8,), 3, 1, F64)}
    return Workload(params, {"x": noise((200_000,), 4, 4, F64)}, loss, rate=0.01)


def mlp() -> Workload:
    """A 784-500-10 tanh classifier, 60 samples a step."""

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        logits = xp.dot(xp.tanh(xp.dot(d["x"], p["w1"]) + p["b1"]), p["w2"]) + p["b2"]
        return -xp.sum(d["y"] * xp.log_softmax(logits)) / 60

    shapes = {"w1": (784, 500), "b1": (500,), "w2": (500, 10), "b2": (10,)}
    params = {name: noise(shape, i + 1, 0.05, F32) for i, (name, shape) in enumerate(shapes.items())}
    return Workload(params, {"x": noise((60, 784), 5, 1, F32), "y": one_hot(60, 10, 6)}, loss, rate=0.01)


def lstm() -> Workload:
    """A peephole LSTM: 50 steps, batch 16, 32 inputs, 64 cells, trained through time."""

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        def step(state: tuple, x: Any) -> tuple:
            h, c = state
            gates = xp.dot(x, p["wx"]) + xp.dot(h, p["wh"]) + p["b"]
            keep = xp.sigmoid(gates[:, 0:64] + p["peep"][0] * c)
            take = xp.sigmoid(gates[:, 64:128] + p["peep"][1] * c)
            c = keep * c + take * xp.tanh(gates[:, 128:192])
            return xp.sigmoid(gates[:, 192:256] + p["peep"][2] * c) * xp.tanh(c), c

        return xp.mean((xp.fold(step, (d["zero"], d["zero"]), d["x"])[0] - d["y"]) ** 2)

    shapes = {"wx": (32, 256), "wh": (64, 256), "b": (256,), "peep": (3, 64)}
    params = {name: noise(shape, i + 1, 0.2, F32) for i, (name, shape) in enumerate(shapes.items())}
    data = {"x": noise((50, 16, 32), 5, 1, F32), "y": noise((16, 64), 6, 1, F32), "zero": np.zeros((16, 64), F32)}
    return Workload(params, data, loss, rate=0.5)


def gemm() -> Workload:
    """One 1024 x 1024 x 1024 product; the result is the whole array."""
    data = {"a": noise((1024, 1024), 1, 1, F32), "b": noise((1024, 1024), 2, 1, F32)}
    return Workload({}, data, lambda xp, p, d: xp.dot(d["a"], d["b"]))


def gomoku(batch: int, training: bool) -> Workload:
    """Five residual blocks of 64 filters on a 20 x 20 board, with a policy head and a value head."""
    layers = {"stem": (64, 5, 3, 3), **{f"trunk{i}": (64, 64, 3, 3) for i in range(10)}}
    layers |= {"policy": (1, 64, 1, 1), "value": (1, 64, 1, 1)}
    params = {"reduce": noise((400,), 1, 0.05, F32)}
    boards = noise((batch, 5, 20, 20), 2, 1, F32)
    data = {"x": boards, "move": one_hot(batch, 400, 3), "won": noise((batch,), 4, 1, F32)}
    for i, (name, shape) in enumerate(layers.items()):
        seed, width = 10 * (i + 1), (shape[0],)
        params[f"{name}_w"] = noise(shape, seed, float(np.prod(shape[1:])) ** -0.5, F32)
        params[f"{name}_gamma"] = 1 + noise(width, seed + 1, 0.1, F32)
        params[f"{name}_beta"] = noise(width, seed + 2, 0.1, F32)
        if not training:
            params[f"{name}_mean"] = noise(width, seed + 3, 0.1, F32)
            params[f"{name}_var"] = 1 + noise(width, seed + 4, 0.1, F32)

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        def layer(name: str, x: Any) -> Any:
            x = xp.conv2d(x, p[f"{name}_w"], layers[name][2] // 2)
            return xp.batch_norm(x, p[f"{name}_gamma"], p[f"{name}_beta"], p.get(f"{name}_mean"), p.get(f"{name}_var"))

        x = xp.relu(layer("stem", d["x"]))
        for i in range(0, 10, 2):
            x = xp.relu(x + layer(f"trunk{i + 1}", xp.relu(layer(f"trunk{i}", x))))
        policy = xp.log_softmax(xp.relu(layer("policy", x)).reshape((batch, 400)))
        value = xp.tanh(xp.dot(xp.relu(layer("value", x)).reshape((batch, 400)), p["reduce"]))
        return -xp.sum(d["move"] * policy) / batch + xp.mean((d["won"] - value) ** 2)

    return Workload(params, data, loss, rate=0.01 if training else 0.0, momentum=0.9)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{w.__name__: w for w in (rosenbrock, hierarchical, pendulum, letters, logistic)},
    **{w.__name__: w for w in (formula, mixture, mlp, lstm, gemm)},
    "gomoku_infer": lambda: gomoku(1, training=False),
    "gomoku_train": lambda: gomoku(64, training=True),
}
