"""A labeled dataset from a file."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from shortlist.files import find_column, open_whole, required_column

Labeled = tuple[Any, Any]
"""Vectors, and a label for each."""


def read_dataset(path: Path, embedding: str, label: str) -> tuple[Labeled, Labeled | None]:
    """The samples of a Parquet or .npz file, and its test set if it has one.

    In an .npz file the columns may also be called x and y, and the test set is x_test and y_test.
    """
    with open_whole(path) as file:
        is_npz = not isinstance(file, pa.Table)

        def column(name: str, in_npz: str, flag: str) -> Any:
            renamed = is_npz and not find_column(file, name) and find_column(file, in_npz)
            return required_column(file, renamed or name, flag, path)

        samples = column(embedding, "x", "--embedding-column"), column(label, "y", "--label-column")
        if not (is_npz and (test := find_column(file, "x_test"))):
            return samples, None
        return samples, (file[test], required_column(file, "y_test", "that name", path))
