"""The network and recipe of examples/train_gomoku in PyTorch, for records that are well formed."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

SIZE, PASS, BATCH = 20, -1, 64
Game = tuple[np.ndarray, int]  # The points played, and the result for black.
Position = tuple[Game, int]


def ends_in_five(moves: list[tuple[int, int]]) -> bool:
    own, (x, y) = set(moves[::-2]), moves[-1]
    return moves.count((x, y)) == 1 and any(
        all((x + i * right, y + i * down) in own for i in range(start, start + 5))
        for right, down in ((1, 0), (0, 1), (1, 1), (1, -1))
        for start in range(-4, 1)
    )


def read_game(file: Path) -> Game:
    lines = file.read_text().splitlines()
    moves = [(int(x), int(y)) for x, y, _ in (line.split(",") for line in lines[1:-4])]
    points = [SIZE * (y - 1) + x - 1 if 1 <= x <= SIZE and 1 <= y <= SIZE else PASS for x, y in moves]
    winner = 2 - len(moves) % 2 if ends_in_five(moves) else int(lines[-1][0])
    return np.array(points), (0, 1, -1)[winner]


def positions_of(games: list[Game]) -> list[Position]:
    return [(game, turn) for game in games for turn in range(10, len(game[0])) if game[0][turn] != PASS]


def encode(positions: list[Position]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    planes = np.zeros((len(positions), 5, SIZE * SIZE + 1), np.float32)  # A pass lands on the spare point.
    for board, ((points, _), turn) in zip(planes, positions):
        board[0, points[turn % 2:turn:2]] = board[1, points[1 - turn % 2:turn:2]] = board[2, points[turn - 1]] = 1
        board[3], board[4] = 1, turn % 2 == 0
    boards = torch.from_numpy(planes[:, :, :-1].reshape(-1, 5, SIZE, SIZE))
    moves = torch.tensor([points[turn] for (points, _), turn in positions])
    results = torch.tensor([result * (-1.0) ** turn for (_, result), turn in positions])
    return boards.contiguous(memory_format=torch.channels_last), moves, results


def unit(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.BatchNorm2d(outputs))


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = unit(5, 64, 3)
        self.blocks = nn.ModuleList(nn.Sequential(unit(64, 64, 3), nn.ReLU(), unit(64, 64, 3)) for _ in range(5))
        self.policy, self.value, self.value_sum = unit(64, 1, 1), unit(64, 1, 1), nn.Linear(SIZE * SIZE, 1)

    def forward(self, boards: torch.Tensor, moves: torch.Tensor, results: torch.Tensor) -> torch.Tensor:
        """The policy loss, the value loss and the top-1."""
        x = self.stem(boards).relu()
        for block in self.blocks:
            x = (x + block(x)).relu()
        policy = self.policy(x).relu().flatten(1)
        value = self.value_sum(self.value(x).relu().flatten(1)).tanh().squeeze(1)
        top_1 = (policy.argmax(1) == moves).float().mean()
        return torch.stack([nn.functional.cross_entropy(policy, moves), nn.functional.mse_loss(value, results), top_1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", type=Path, help="a folder with .psq records")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    games = [read_game(file) for file in sorted(args.games.rglob("*.psq"))]
    training = positions_of([game for i, game in enumerate(games) if i % 10])
    test = positions_of(games[::10])[::10]
    print(f"{len(games)} games: {len(training)} positions to train on, {len(test)} to test on")

    torch.manual_seed(args.seed)
    random = np.random.default_rng(args.seed)
    network = Network().to(memory_format=torch.channels_last)
    sgd = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    start = time.perf_counter()
    for _ in range(args.steps):
        sgd.zero_grad()
        network(*encode([training[i] for i in random.integers(len(training), size=BATCH)]))[:2].sum().backward()
        sgd.step()
    print(f"{args.steps} steps in {time.perf_counter() - start:.1f} s")

    network.eval()
    with torch.no_grad():
        batches = [test[first:first + BATCH] for first in range(0, len(test), BATCH)]
        means = torch.stack([network(*encode(batch)) * len(batch) for batch in batches]).sum(0) / len(test)
    print("policy loss {:.3f}, value loss {:.3f}\ntop-1 {:.3f}".format(*means))


if __name__ == "__main__":
    main()
