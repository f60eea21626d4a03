"""Builds the benchmark corpora, which docs/benchmarks.md describes."""

import argparse
import csv
import gzip
import re
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from transformers import AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS_PER_STEP = 2048


@torch.inference_mode()
def embed(texts: Sequence[str]) -> np.ndarray:
    """Unit-length sentence embeddings. Texts are batched by length, so nothing is padded."""
    dtype = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    model = AutoModel.from_pretrained(ENCODER).eval().to(dtype)
    vectors = np.empty((len(texts), model.config.hidden_size), np.float32)
    for start in range(0, len(texts), 100_000):
        chunk = list(texts[start : start + 100_000])
        tokens = tokenizer(chunk, truncation=True, max_length=48)["input_ids"]
        lengths = np.array([len(t) for t in tokens])
        for length in np.unique(lengths):
            same = torch.from_numpy(np.flatnonzero(lengths == length))
            for rows in same.split(TOKENS_PER_STEP // int(length)):
                states = model(torch.tensor([tokens[r] for r in rows.tolist()])).last_hidden_state
                vectors[start + rows.numpy()] = states.float().mean(1).numpy()
        print(f"{start + len(chunk):,} of {len(texts):,}", file=sys.stderr)
    return normalize(vectors, copy=False)


def synsets() -> Iterator[tuple[int, list[str], str, list[str]]]:
    """WordNet entries as (topic, words, definition, examples)."""
    for part in ("noun", "verb", "adj", "adv"):
        for line in Path(f"/usr/share/wordnet/data.{part}").read_text("latin1").splitlines():
            if not line.startswith(" "):
                head, gloss = line.split("|", 1)
                fields = head.split()
                words = [w.replace("_", " ") for w in fields[4 : 4 + 2 * int(fields[3], 16) : 2]]
                definition = gloss.strip().split('; "')[0]
                yield int(fields[1]), words, definition, re.findall(r'"([^"]+)"', gloss)


def banking77(folder: Path) -> dict[str, np.ndarray]:
    def split(name: str) -> tuple[np.ndarray, np.ndarray]:
        path = folder / f"{name}.csv"
        with path.open(newline="", encoding="utf-8") as file:
            texts, intents = zip(*list(csv.reader(file))[1:], strict=True)
        return embed(texts), np.unique(intents, return_inverse=True)[1]

    (x, y), (x_test, y_test) = split("train"), split("test")
    return {"x": x, "y": y, "x_test": x_test, "y_test": y_test}


def wordnet() -> dict[str, np.ndarray]:
    entries = list(synsets())
    sample = [entries[i] for i in np.random.default_rng(0).permutation(len(entries))[:40_000]]
    x, y = embed([entry[2] for entry in sample]), np.array([entry[0] for entry in sample])
    return {"x": x[10_000:], "y": y[10_000:], "x_test": x[:10_000], "y_test": y[:10_000]}


def fashion() -> dict[str, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        packed = Path(f"/usr/share/datasets/fashion-mnist/{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header)

    train, test = (
        read(f"{split}-images-idx3", 16).reshape(-1, 784).astype(np.float32)
        for split in ("train", "t10k")
    )
    pca = PCA(128, random_state=0).fit(train)
    return {
        "x": normalize(pca.transform(train[:30_000])),
        "y": read("train-labels-idx1", 8)[:30_000],
        "x_test": normalize(pca.transform(test)),
        "y_test": read("t10k-labels-idx1", 8),
    }


def text1m() -> dict[str, np.ndarray]:
    texts = [t for _, words, gloss, examples in synsets() for t in (gloss, *examples, *words)]
    dictionary = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes())
    prose = re.sub(r"\[[^\]]*\]|\\[^\\\n]*\\|[{}]", "", dictionary.decode("latin1"))
    texts += [" ".join(phrase.split()) for phrase in re.split(r"[.;:,()]", prose)]
    texts = [t for t in dict.fromkeys(texts) if t]
    rows = np.random.default_rng(0).choice(len(texts), 1_000_000, replace=False)
    return {"x": embed([texts[row] for row in rows])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--banking77", type=Path, help="a folder with its train.csv and test.csv")
    arguments = parser.parse_args()
    corpora = {"wordnet": wordnet, "fashion": fashion, "text1m": text1m}
    if arguments.banking77:
        corpora["banking77"] = partial(banking77, arguments.banking77)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, build in corpora.items():
        if not (arguments.out / f"{name}.npz").exists():
            np.savez(arguments.out / "partial.npz", **build())
            (arguments.out / "partial.npz").rename(arguments.out / f"{name}.npz")
