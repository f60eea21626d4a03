"""The loop with PyTorch: a small convolutional network, MC dropout and BatchBALD."""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader

import shortlist
from shortlist.torch import MCDropout, WithIds, push_outputs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="shortlist-data")
parser.add_argument("--rounds", type=int, default=8)
arguments = parser.parse_args()

torch.manual_seed(0)
digits = load_digits()
images, truth = torch.tensor(digits.images[:, None] / 16).float(), torch.tensor(digits.target)
loader = DataLoader(WithIds(images), batch_size=256)


def train(rows, targets):
    network = nn.Sequential(
        nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Flatten(), nn.Dropout(0.3), nn.Linear(16 * 6 * 6, 10)
    )
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[rows]), targets).backward()
        optimizer.step()
    return network.eval()


with shortlist.open(arguments.data) as service:
    pool = service.create_pool("digits-torch", budget=200)
    pool.add(range(len(images)), images.flatten(1))
    for step in range(arguments.rounds):
        batch = pool.select(25, "batch_bald" if step else "auto", name=f"round-{step}", seed=0)
        pool.label(batch.ids, truth[batch.ids])  # here you would ask people

        labels = pool.labels().to_pydict()
        network = train(labels["id"], torch.tensor(labels["label"]))
        push_outputs(pool, MCDropout(network, passes=20), loader, "latest", if_exists="replace")
        accuracy = (network(images).argmax(1) == truth).float().mean()
        print(f"{len(labels['id'])} labels, accuracy {accuracy:.3f}")
