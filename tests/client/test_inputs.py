import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from shortlist import InvalidInput
from shortlist.inputs import as_column
from shortlist.v1 import shortlist_pb2 as pb
from shortlist.wire.addresses import is_local
from shortlist.wire.columns import read_column, write_column
from support.data import column

X = np.array([[3.0, 4.0], [0.0, 1.0], [6.0, 8.0]])
PADDED = [[9.0, 9.0], *X.tolist()]


@pytest.mark.parametrize(
    "embeddings",
    [
        X.tolist(),
        list(X),
        X.astype(">f4"),
        X.astype(np.uint8),
        np.asfortranarray(X),
        torch.tensor(X, requires_grad=True),
        torch.tensor(X).bfloat16(),
        list(torch.tensor(X)),
        pd.DataFrame(X),
        pd.Series(list(X), index=[5, 1, 3]),
        pa.table({"a": X[:, 0], "b": X[:, 1]}),
        pa.array(PADDED)[1:],
        pa.array(PADDED, pa.list_(pa.float32(), 2))[1:],
        pa.chunked_array([X[:1].tolist(), X[1:].tolist()]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    ],
)
def test_embeddings_in_any_form(pool, embeddings):
    pool.add([0, 1, 2], embeddings)
    assert column(pool.search([0, 0]), "distance") == [1, 5, 10]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (torch.tensor([4, 2]), [4, 2]),
        (list(torch.tensor([4, 2])), [4, 2]),
        (np.array([4, 0, 2], np.uint8)[::2], [4, 2]),
        (pd.Index([4, 2]), [4, 2]),
        ((n for n in (4, 2)), [4, 2]),
        (np.array(["b", "a"]), ["b", "a"]),
        (pd.Series(["b", "a"]), ["b", "a"]),
        (pd.Categorical(["b", "a"]), ["b", "a"]),
        (pa.chunked_array([["b"], ["a"]], pa.string_view()), ["b", "a"]),
    ],
)
def test_ids_in_any_form(pool, ids, expected):
    pool.add(ids)
    assert column(pool.samples(), "id") == expected


VALUES = [st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.text(), st.booleans()]
VALUES += [st.dates(), st.datetimes()]


@given(
    st.one_of(st.lists(st.none() | v) for v in [*VALUES, *map(st.lists, VALUES)]), st.integers(0, 2)
)
def test_any_column_survives_the_wire(values, start):
    message = pb.Column()
    write_column(message, as_column(values, "v")[start:])
    assert read_column(message, "v").to_pylist() == values[start:]


@given(
    st.builds(
        pb.Column,
        type=st.integers(0, 9),
        integers=st.lists(st.integers(-(2**40), 2**40), max_size=3),
        strings=st.lists(st.text(), max_size=1),
        missing=st.lists(st.integers(0, 4) | st.just(2**32 - 1), max_size=2),
        lists=st.booleans(),
        lengths=st.lists(st.integers(0, 3) | st.just(2**32 - 1), max_size=2),
    )
)
def test_a_malformed_column_is_refused_or_valid(message):
    try:
        array = read_column(message, "v")
    except InvalidInput:
        return
    array.validate(full=True)
    assert array.null_count == len(message.missing)


def test_which_addresses_are_local():
    assert all(map(is_local, ["localhost:1", "127.0.0.9:1", "[::1]:1", "unix:/run/s"]))
    assert not any(map(is_local, ["0.0.0.0:1", "localhost.example:1", "[::]:1", "host"]))


def test_progress_shows_on_a_terminal_and_nowhere_else():
    code = (
        "import time; from shortlist.progress import progress\n"
        "with progress('add', 10) as advance: time.sleep(0.6); advance(5)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b""
    reader, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", code],
        stderr=terminal,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
    )
    os.set_blocking(reader, False)
    assert b"add:  50%" in os.read(reader, 4096)
