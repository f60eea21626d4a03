"""`shortlist demo`: the whole loop on scikit-learn's digits, beside random selection."""

import tempfile
from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import shortlist

ROUNDS, BATCH_SIZE, RUNS = 8, 20, 5


def run_demo() -> None:
    print(f"Labeling handwritten digits, {BATCH_SIZE} a round. Test accuracy, mean of {RUNS} runs:")
    with tempfile.TemporaryDirectory() as folder, shortlist.open(folder) as service:
        ours = [_accuracies(service, "auto", seed) for seed in range(RUNS)]
        chance = [_accuracies(service, "random", seed) for seed in range(RUNS)]
        print(f"\n{'round':>5} {'labels':>7} {'shortlist':>10} {'random':>7}")
        for step in range(1, ROUNDS + 1):
            selected, drawn = (np.mean([next(run) for run in runs]) for runs in (ours, chance))
            print(f"{step:5} {step * BATCH_SIZE:7} {selected:10.1%} {drawn:7.1%}", flush=True)


def _accuracies(service: shortlist.Service, strategy: str, seed: int) -> Iterator[float]:
    images, digits = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, digits, stratify=digits, random_state=seed)
    ids = np.arange(len(x))
    pool = service.create_pool(f"{strategy}-{seed}", budget=ROUNDS * BATCH_SIZE)
    pool.add(ids, x)
    for step in range(ROUNDS):
        batch = pool.select(BATCH_SIZE, strategy, seed=seed * ROUNDS + step)
        pool.label(batch.ids, y[batch.ids])  # the dataset's labels stand in for people
        labels = pool.labels()
        model = LogisticRegression(C=30, max_iter=500)
        model.fit(x[labels["id"].to_numpy()], labels["label"].to_numpy())
        pool.push(ids, f"round-{step}", model.predict_proba(x), classes=model.classes_)
        yield model.score(x_test, y_test)
