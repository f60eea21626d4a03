"""Fine-tunes a Hugging Face text classifier on the labels that shortlist asks for.

It needs `pip install transformers`, and downloads the checkpoint. Give it a CSV file with a header,
the texts in the first column and their labels, which stand in for people's, in the second.
"""

import argparse
import csv

import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import shortlist
from shortlist.torch import push_outputs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("csv")
parser.add_argument("--checkpoint", default="sentence-transformers/all-MiniLM-L6-v2")
parser.add_argument("--data", default="shortlist-data")
parser.add_argument("--rounds", type=int, default=4)
parser.add_argument("--size", type=int, default=100)
arguments = parser.parse_args()

with open(arguments.csv, newline="", encoding="utf-8") as file:
    texts, truth = zip(*(row[:2] for row in list(csv.reader(file))[1:]), strict=True)
classes, ids = sorted(set(truth)), range(len(texts))
tokenizer = AutoTokenizer.from_pretrained(arguments.checkpoint)
model = AutoModelForSequenceClassification.from_pretrained(
    arguments.checkpoint, num_labels=len(classes)
)
model.to("cuda" if torch.cuda.is_available() else "cpu").train()
optimizer = torch.optim.AdamW(model.parameters(), 2e-4)


def tokens(rows):
    return tokenizer(
        [texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt"
    )


loader = DataLoader(ids, 64, collate_fn=lambda rows: (rows, tokens(rows)))

with shortlist.open(arguments.data) as service:
    pool = service.create_pool("texts", budget=arguments.rounds * arguments.size)
    pool.add(ids, metadata={"text": texts})
    push_outputs(pool, model, loader, "latest", classes=classes, if_exists="replace")
    for step in range(arguments.rounds):
        batch = pool.select(arguments.size, "badge", name=f"round-{step}")
        pool.label(batch.ids, [truth[row] for row in batch.ids])  # here you would ask people

        labels = pool.labels().select(["id", "label"]).to_pylist()
        for _ in range(5):
            for some in DataLoader(labels, 16, shuffle=True):
                targets = torch.tensor([classes.index(label) for label in some["label"]])
                inputs = tokens(some["id"].tolist()).to(model.device)
                model(**inputs, labels=targets.to(model.device)).loss.backward()
                optimizer.step()
                optimizer.zero_grad()

        push_outputs(pool, model, loader, "latest", classes=classes, if_exists="replace")
        guesses = pool.pseudo_labels(delta=100).to_pylist()
        right = sum(guess["label"] == truth[guess["id"]] for guess in guesses)
        print(f"{len(labels)} labels, accuracy on the rest {right / len(guesses):.3f}", flush=True)
