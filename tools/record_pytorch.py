"""Trains small models in PyTorch, and records what tests/nn/pytorch_test.cpp must reproduce.

    python3 tools/record_pytorch.py | clang-format-19 > tests/support/pytorch_values.h

Parameters and data come from `wave`, which the test has too, so only results are recorded.
"""

import math
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn, optim
from torch.nn import functional

Tensor = Any  # PyTorch is not there when the types are checked.
Record = tuple[str, Tensor]

STEPS = 5
LENGTHS = [2, 4, 1]
MOMENTUM = partial(optim.SGD, lr=0.1, momentum=0.9)
OPTIMIZERS = {
    "sgd": optim.SGD,
    "sgd momentum": partial(optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.05),
    "sgd nesterov": partial(optim.SGD, lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.05),
    "adam": optim.Adam,
    "adam tuned": partial(optim.Adam, lr=0.05, betas=(0.8, 0.9), eps=1e-2, weight_decay=0.1),
    "adamw": optim.AdamW,
    "adamw tuned": partial(optim.AdamW, lr=0.05, betas=(0.8, 0.9), eps=1e-2, weight_decay=0.1),
    "rmsprop": optim.RMSprop,
    "rmsprop tuned": partial(optim.RMSprop, lr=0.02, alpha=0.9, eps=1e-2, momentum=0.5, centered=True,
                             weight_decay=0.1),
}


def wave(shape: tuple[int, ...], phase: int) -> Tensor:
    return torch.tensor([math.sin(phase + 0.7 * i * i) for i in range(math.prod(shape))]).reshape(shape)


def train(case: str, model: Any, input_shape: tuple[int, ...], make_optimizer: Callable[..., Any] = MOMENTUM,
          forward: Callable[[Tensor], Tensor] | None = None, limit: float | None = None) -> Iterator[Record]:
    """Records each step's loss, the final state, and an output in evaluation mode."""
    forward = forward or model
    for number, parameter in enumerate(model.parameters()):
        parameter.data = wave(parameter.shape, number)
    optimizer = make_optimizer(model.parameters())
    losses = []
    for step in range(STEPS):
        output = forward(wave(input_shape, 10 + step))
        loss = functional.mse_loss(output, wave(output.shape, 20 + step))
        optimizer.zero_grad()
        loss.backward()
        if limit is not None:
            nn.utils.clip_grad_norm_(model.parameters(), limit)
        optimizer.step()
        losses.append(loss.item())
    yield f"{case}/losses", torch.tensor(losses)
    for name, value in model.state_dict().items():
        if value.is_floating_point():
            yield f"{case}/{name.removesuffix('_l0')}", value
    model.eval()
    yield f"{case}/evaluation", forward(wave(input_shape, 30))


def perceptron() -> Any:
    return nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))


def run_packed(layer: Any, x: Tensor) -> Tensor:
    """The output of every step, and then the last state."""
    outputs, state = layer(nn.utils.rnn.pack_padded_sequence(x, LENGTHS, enforce_sorted=False))
    return torch.cat([nn.utils.rnn.pad_packed_sequence(outputs)[0], *(state if isinstance(state, tuple) else [state])])


def run_peepholes(cell: Any, x: Tensor) -> Tensor:
    """PyTorch has no peepholes. These are Gers and Schmidhuber's, on the weights of its LSTM."""
    h = c = torch.zeros(x.shape[1], cell.hidden_size)
    outputs = []
    for row in x:
        gates = row @ cell.weight_ih.T + cell.bias_ih + h @ cell.weight_hh.T + cell.bias_hh
        i, f, g, o = gates.chunk(4, dim=1)
        c = torch.sigmoid(f + cell.peepholes[1] * c) * c + torch.sigmoid(i + cell.peepholes[0] * c) * torch.tanh(g)
        h = torch.sigmoid(o + cell.peepholes[2] * c) * torch.tanh(c)
        outputs.append(h)
    return torch.stack([*outputs, h, c])


def records() -> Iterator[Record]:
    for case, make_optimizer in OPTIMIZERS.items():
        yield from train(case, perceptron(), (4, 2), make_optimizer)
    yield from train("clipped", perceptron(), (4, 2), limit=1.0)

    rows = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3, eps=0.01, momentum=0.3), nn.LeakyReLU())
    yield from train("batch norm", rows, (4, 2))
    images = nn.Sequential(nn.Conv2d(2, 4, (3, 2), stride=2, padding=(2, 1), dilation=(2, 1), groups=2),
                           nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 1, 1, bias=False))
    yield from train("images", images, (2, 2, 5, 4))

    block = nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 4), nn.GELU())

    def attend(x: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(x, x, block(x), is_causal=True)

    yield from train("attention", block, (2, 3, 3), forward=attend)

    for case, layer in {"lstm": nn.LSTM(3, 2), "gru": nn.GRU(3, 2)}.items():
        yield from train(case, layer, (4, 3, 3), forward=partial(run_packed, layer))
    cell = nn.LSTMCell(3, 2)
    cell.peepholes = nn.Parameter(torch.empty(3, 2))
    yield from train("peepholes", cell, (4, 3, 3), forward=partial(run_peepholes, cell))


def main() -> None:
    torch.set_default_dtype(torch.float64)
    print(f"#pragma once\n\n// Recorded from PyTorch {torch.__version__} by tools/record_pytorch.py.\n")
    print("#include <map>\n#include <string>\n#include <vector>\n\nnamespace kroton::testing {\n")
    print("inline const std::map<std::string, std::vector<double>> pytorch_values{\n// clang-format off")
    for name, value in records():
        numbers = ", ".join(f"{number:.13g}" for number in value.flatten().tolist())
        print(textwrap.fill(f'{{"{name}", {{{numbers}}}}},', 120, initial_indent=" " * 4, subsequent_indent=" " * 8))
    print("// clang-format on\n};\n\n}  // namespace kroton::testing")


if __name__ == "__main__":
    main()
