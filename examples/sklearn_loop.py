"""The loop with scikit-learn. Stop it at any moment and run it again: nothing is paid twice."""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import shortlist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", default="shortlist-data")
parser.add_argument("--rounds", type=int, default=10)
arguments = parser.parse_args()

images, digits = load_digits(return_X_y=True)
embeddings, ids = images / 16, np.arange(len(images))

with shortlist.open(arguments.data) as service:
    pool = service.create_pool("digits-sklearn", budget=200)
    pool.add(ids, embeddings)
    for step in range(arguments.rounds):
        batch = pool.select(20, name=f"round-{step}")
        todo = pool.samples(state="pending", batch=batch.name)["id"].to_numpy()
        pool.label(todo, digits[todo])  # here you would ask people

        labels = pool.labels()
        classifier = LogisticRegression(C=30, max_iter=500)
        classifier.fit(embeddings[labels["id"].to_numpy()], labels["label"].to_numpy())
        probabilities = classifier.predict_proba(embeddings)
        pool.push(ids, "latest", probabilities, classes=classifier.classes_, if_exists="replace")
        print(f"{len(labels)} labels, accuracy {classifier.score(embeddings, digits):.3f}")
