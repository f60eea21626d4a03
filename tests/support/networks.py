import torch
from torch import nn


def network(dropout=0.0, inputs=2, classes=2):
    return nn.Sequential(
        nn.Linear(inputs, 32),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(32, 32),
        nn.ReLU(),
        nn.Linear(32, classes),
    )


def two_blobs(rows=200, spread=0.3):
    y = torch.arange(rows) % 2
    return spread * torch.randn(rows, 2) + torch.stack([2.0 * y - 1, 0.0 * y], 1), y


def train(parameters, loss, steps=200, lr=0.01):
    optimizer = torch.optim.Adam(parameters, lr)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
