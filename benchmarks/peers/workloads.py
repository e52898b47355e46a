"""The benchmark workloads, each written once against a peer's array functions `xp`.

One call of a workload returns `loss(xp, params, data)`. Where `rate` is set, the same call also
updates every parameter: p -= rate * d loss / d p, with a momentum buffer where `momentum` is set.
The docstrings give the default sizes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

F32, F64 = np.float32, np.float64
Arrays = dict[str, Any]
SIZES = ("default", "awkward", "tenfold")
T = TypeVar("T")


def pick(size: str, default: T, awkward: T, tenfold: T) -> T:
    return (default, awkward, tenfold)[SIZES.index(size)]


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


def rosenbrock(size: str) -> Workload:
    """One term in two variables; the other sizes chain more."""
    terms = pick(size, 1, 2, 10)

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        x = p["x"]
        first, *rest = ((1 - x[i]) ** 2 + 100 * (x[i + 1] - x[i] ** 2) ** 2 for i in range(terms))
        return sum(rest, first)

    return Workload({"x": np.full(terms + 1, 2.0)}, {}, loss, rate=0.001)


def hierarchical(size: str) -> Workload:
    """Negative log density of a varying-intercept, varying-slope regression."""
    rows, groups = pick(size, (919, 85), (1013, 97), (9190, 850))

    def normal(xp: Any, value: Any, mean: Any, log_sd: Any) -> Any:
        return xp.sum(0.5 * ((value - mean) * xp.exp(-log_sd)) ** 2 + log_sd)

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        top = p["top"]
        fit = p["a"][d["group"]] + p["b"][d["group"]] * d["x"]
        priors = normal(xp, p["a"], top[0], top[1]) + normal(xp, p["b"], top[2], top[3])
        return normal(xp, d["y"], fit, top[4]) + priors + 0.5 * xp.sum(top**2)

    params = {"top": noise((5,), 1, 0.1, F64), "a": noise((groups,), 2, 1, F64), "b": noise((groups,), 3, 1, F64)}
    data = {"group": labels(rows, groups, 4), "x": noise((rows,), 5, 1, F64), "y": noise((rows,), 6, 2, F64)}
    return Workload(params, data, loss, rate=1e-6)


def pendulum(size: str) -> Workload:
    """Fit gravity and damping through 1000 Runge-Kutta steps."""
    steps = pick(size, 1000, 997, 10_000)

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

        return xp.fold(step, (d["start"][0], d["start"][1], d["start"][2]), d["targets"])[2] / steps

    data = {"start": np.array([1.0, 0.0, 0.0]), "targets": noise((steps,), 1, 1, F64)}
    return Workload({"k": np.array([9.8, 0.2])}, data, loss, rate=0.001)


def letters(size: str) -> Workload:
    """The 32-64-32 softsign letter classifier, 200 samples a step."""
    batch, ends, width = pick(size, (200, 32, 64), (197, 31, 67), (2000, 32, 64))

    def softsign(xp: Any, x: Any) -> Any:
        return x / (1 + xp.abs(x))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        hidden = softsign(xp, xp.dot(d["x"], p["w1"]) + p["b1"])
        return xp.mean((softsign(xp, xp.dot(hidden, p["w2"]) + p["b2"]) - d["y"]) ** 2)

    shapes = {"w1": (ends, width), "b1": (width,), "w2": (width, ends), "b2": (ends,)}
    params = {name: noise(shape, i + 1, 0.2, F32) for i, (name, shape) in enumerate(shapes.items())}
    data = {"x": np.sign(noise((batch, ends), 5, 1, F32)), "y": np.sign(noise((batch, ends), 6, 1, F32))}
    return Workload(params, data, loss, rate=0.5)


def logistic(size: str) -> Workload:
    """Logistic regression on 400 rows of 784 features, written the naive way."""
    rows, features = pick(size, (400, 784), (397, 781), (4000, 784))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        prob = 1 / (1 + xp.exp(-xp.dot(d["x"], p["w"]) - p["b"]))
        entropy = -d["y"] * xp.log(prob) - (1 - d["y"]) * xp.log(1 - prob)
        return xp.mean(entropy) + 0.01 * xp.sum(p["w"] ** 2)

    params = {"w": noise((features,), 1, 0.05, F64), "b": np.array(0.0)}
    data = {"x": noise((rows, features), 2, 1, F64), "y": labels(rows, 2, 3).astype(F64)}
    return Workload(params, data, loss, rate=0.1)


def formula(size: str) -> Workload:
    """2a + b^10 over a million elements; the result is the whole array."""
    count = pick(size, 1_000_000, 1_000_003, 10_000_000)
    data = {"a": noise((count,), 1, 1, F64), "b": noise((count,), 2, 1, F64)}
    return Workload({}, data, lambda xp, p, d: 2 * d["a"] + d["b"] ** 10)


def mixture(size: str) -> Workload:
    """Negative log likelihood of 200,000 points under eight Gaussians."""
    points, parts = pick(size, (200_000, 8), (199_999, 7), (2_000_000, 8))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        z = (d["x"][:, None] - p["mean"]) * xp.exp(-p["log_sd"])
        weight = p["logit"] - xp.logsumexp(p["logit"], 0)
        return -xp.mean(xp.logsumexp(weight - p["log_sd"] - 0.5 * z**2, 1))

    params = {"mean": noise((parts,), 1, 3, F64), "log_sd": noise((parts,), 2, 0.5, F64),
              "logit": noise((parts,), 3, 1, F64)}
    return Workload(params, {"x": noise((points,), 4, 4, F64)}, loss, rate=0.01)


def mlp(size: str) -> Workload:
    """A 784-500-10 tanh classifier, 60 samples a step."""
    batch, inputs, hidden, classes = pick(size, (60, 784, 500, 10), (61, 787, 499, 11), (600, 784, 500, 10))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        logits = xp.dot(xp.tanh(xp.dot(d["x"], p["w1"]) + p["b1"]), p["w2"]) + p["b2"]
        return -xp.sum(d["y"] * xp.log_softmax(logits)) / batch

    shapes = {"w1": (inputs, hidden), "b1": (hidden,), "w2": (hidden, classes), "b2": (classes,)}
    params = {name: noise(shape, i + 1, 0.05, F32) for i, (name, shape) in enumerate(shapes.items())}
    return Workload(params, {"x": noise((batch, inputs), 5, 1, F32), "y": one_hot(batch, classes, 6)}, loss, rate=0.01)


def lstm(size: str) -> Workload:
    """A peephole LSTM: 50 steps, batch 16, 32 inputs, 64 cells, trained through time."""
    steps, batch, inputs, cells = pick(size, (50, 16, 32, 64), (47, 17, 31, 61), (50, 160, 32, 64))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        def step(state: tuple, x: Any) -> tuple:
            h, c = state
            gates = xp.dot(x, p["wx"]) + xp.dot(h, p["wh"]) + p["b"]
            keep = xp.sigmoid(gates[:, 0:cells] + p["peep"][0] * c)
            take = xp.sigmoid(gates[:, cells:2 * cells] + p["peep"][1] * c)
            c = keep * c + take * xp.tanh(gates[:, 2 * cells:3 * cells])
            return xp.sigmoid(gates[:, 3 * cells:4 * cells] + p["peep"][2] * c) * xp.tanh(c), c

        return xp.mean((xp.fold(step, (d["zero"], d["zero"]), d["x"])[0] - d["y"]) ** 2)

    shapes = {"wx": (inputs, 4 * cells), "wh": (cells, 4 * cells), "b": (4 * cells,), "peep": (3, cells)}
    params = {name: noise(shape, i + 1, 0.2, F32) for i, (name, shape) in enumerate(shapes.items())}
    data = {"x": noise((steps, batch, inputs), 5, 1, F32), "y": noise((batch, cells), 6, 1, F32),
            "zero": np.zeros((batch, cells), F32)}
    return Workload(params, data, loss, rate=0.5)


def gemm(size: str) -> Workload:
    """One 1024 x 1024 x 1024 product; the result is the whole array."""
    rows, depth, columns = pick(size, (1024, 1024, 1024), (1000, 1023, 513), (10_240, 1024, 1024))
    data = {"a": noise((rows, depth), 1, 1, F32), "b": noise((depth, columns), 2, 1, F32)}
    return Workload({}, data, lambda xp, p, d: xp.dot(d["a"], d["b"]))


def gomoku(size: str, batch: int, training: bool) -> Workload:
    """Five residual blocks of 64 filters on a 20 x 20 board, with a policy head and a value head."""
    channels, side = pick(size, (64, 20), (100, 19), (64, 20))
    points = side * side
    layers = {"stem": (channels, 5, 3, 3), **{f"trunk{i}": (channels, channels, 3, 3) for i in range(10)}}
    layers |= {"policy": (1, channels, 1, 1), "value": (1, channels, 1, 1)}
    params = {"reduce": noise((points,), 1, 0.05, F32)}
    boards = noise((batch, 5, side, side), 2, 1, F32)
    data = {"x": boards, "move": one_hot(batch, points, 3), "won": noise((batch,), 4, 1, F32)}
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
        policy = xp.log_softmax(xp.relu(layer("policy", x)).reshape((batch, points)))
        value = xp.tanh(xp.dot(xp.relu(layer("value", x)).reshape((batch, points)), p["reduce"]))
        return -xp.sum(d["move"] * policy) / batch + xp.mean((d["won"] - value) ** 2)

    return Workload(params, data, loss, rate=0.01 if training else 0.0, momentum=0.9)


def transformer(size: str) -> Workload:
    """One pre-norm block with causal attention: batch 8, 64 tokens, width 128, 4 heads."""
    batch, tokens, width = pick(size, (8, 64, 128), (7, 61, 100), (80, 64, 128))
    heads, hidden = 4, 4 * width

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        normed = xp.layer_norm(d["x"], p["gamma1"], p["beta1"])
        q, k, v = (xp.dot(normed, p[w]).reshape((batch, tokens, heads, width // heads)).swapaxes(1, 2)
                   for w in ("wq", "wk", "wv"))
        attended = xp.causal_attention(q, k, v).swapaxes(1, 2).reshape((batch, tokens, width))
        x = d["x"] + xp.dot(attended, p["wo"])
        inner = xp.gelu(xp.dot(xp.layer_norm(x, p["gamma2"], p["beta2"]), p["w1"]) + p["b1"])
        return xp.mean((x + xp.dot(inner, p["w2"]) + p["b2"] - d["y"]) ** 2)

    shapes: dict[str, tuple[int, ...]] = {name: (width, width) for name in ("wq", "wk", "wv", "wo")}
    shapes |= {"w1": (width, hidden), "b1": (hidden,), "w2": (hidden, width), "b2": (width,)}
    shapes |= {"beta1": (width,), "beta2": (width,)}
    params = {name: noise(shape, i + 1, 0.1, F32) for i, (name, shape) in enumerate(shapes.items())}
    params |= {"gamma1": 1 + noise((width,), 11, 0.1, F32), "gamma2": 1 + noise((width,), 12, 0.1, F32)}
    data = {"x": noise((batch, tokens, width), 13, 1, F32), "y": noise((batch, tokens, width), 14, 1, F32)}
    return Workload(params, data, loss, rate=0.5)


def heat(size: str) -> Workload:
    """Fit a 128 x 128 initial field and a diffusivity through 100 steps of the 5-point stencil. The edges are held."""
    grid = pick(size, (128, 128), (127, 131), (405, 405))

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        def step(u: Any) -> Any:
            laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
            return xp.add_inside(u, p["diffusivity"] * laplacian)

        return xp.mean((xp.iterate(step, p["field"], 100) - d["target"]) ** 2)

    params = {"field": noise(grid, 1, 1, F64), "diffusivity": np.array(0.1)}
    return Workload(params, {"target": noise(grid, 2, 1, F64)}, loss, rate=0.001)


def nbody(size: str) -> Workload:
    """The softened potential of 1024 bodies. Its gradient changes their velocities, and those their positions."""
    bodies = pick(size, 1024, 997, 3238)

    def loss(xp: Any, p: Arrays, d: Arrays) -> Any:
        x, mass = p["position"], d["mass"]
        squares = xp.sum((x[:, None] - x[None]) ** 2, 2)
        return -0.5 * xp.sum(mass[:, None] * mass / xp.sqrt(squares + 0.01))

    data = {"mass": 1 + noise((bodies,), 2, 0.5, F64)}
    return Workload({"position": noise((bodies, 3), 1, 1, F64)}, data, loss, rate=1e-7, momentum=1.0)


WORKLOADS: dict[str, Callable[[str], Workload]] = {
    **{w.__name__: w for w in (rosenbrock, hierarchical, pendulum, letters, logistic)},
    **{w.__name__: w for w in (formula, mixture, mlp, lstm, gemm)},
    "gomoku_infer": lambda size: gomoku(size, pick(size, 1, 1, 10), training=False),
    "gomoku_train": lambda size: gomoku(size, pick(size, 64, 61, 640), training=True),
    **{w.__name__: w for w in (transformer, heat, nbody)},
}
