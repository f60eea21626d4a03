"""A data-parallel job that survives the death of a rank.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/torchrun_job.py --crash
    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/torchrun_job.py

In the first run rank 1 dies in mid-push, while rank 0's part waits. The second run gets the same
named batches without paying again, and its model holds nothing of the first's.
"""

import argparse
import os
import time

import torch
from sklearn.datasets import load_digits
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler

import shortlist
from shortlist.torch import WithIds, push_outputs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="shortlist-data")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--crash", action="store_true", help="rank 1 dies during the second push")
arguments = parser.parse_args()

distributed.init_process_group("gloo")
rank, world_size = distributed.get_rank(), distributed.get_world_size()
pixels, digits = load_digits(return_X_y=True)
images, truth = torch.tensor(pixels / 16).float(), torch.tensor(digits)
dataset = WithIds(images)
loader = DataLoader(dataset, 128, sampler=DistributedSampler(dataset, shuffle=False))


def train(rows, targets):
    layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    network = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        logits = network(images[rows[rank::world_size]])
        nn.functional.cross_entropy(logits, targets[rank::world_size]).backward()
        optimizer.step()
    return network


def dying(batches):
    yield next(iter(batches))
    time.sleep(1)
    os._exit(1)


def which_run(step):
    return torch.full((len(step.logits),), float(os.getppid()))


# On several machines, use shortlist.connect(address).
with shortlist.open(arguments.data) as service:
    pool = service.create_pool("digits-ddp", budget=200)
    pool.add(range(len(images)), images)
    for step in range(arguments.rounds):
        # Every rank makes the same calls: the name charges once, and equal labels change nothing.
        batch = pool.select(30, "badge" if step else "auto", name=f"round-{step}")
        pool.label(batch.ids, truth[batch.ids])  # here you would ask people

        labels = pool.labels().to_pydict()
        network = train(labels["id"], torch.tensor(labels["label"]))
        batches = dying(loader) if arguments.crash and (rank, step) == (1, 1) else loader
        push_outputs(
            pool, network, batches, f"round-{step}", if_exists="replace", scores={"run": which_run}
        )
        if rank == 0:
            accuracy = (network.module(images).argmax(1) == truth).float().mean()
            print(f"{len(labels['id'])} labels, accuracy {accuracy:.3f}", flush=True)
distributed.destroy_process_group()
