"""A labeled dataset from a file."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shortlist import InvalidInput

Labeled = tuple[Any, Any]


def read_dataset(path: Path, embedding: str, label: str) -> tuple[Labeled, Labeled | None]:
    """The samples, and any test set: Parquet, or .npz, whose arrays may also be x and y."""
    try:
        if path.suffix.lower() != ".npz":
            table = pq.read_table(path)
            x, y = (table[_column(path, table.column_names, name)] for name in (embedding, label))
            return (x, y), None
        with np.load(path) as arrays:
            names = arrays.files
            x, y = (
                arrays[_column(path, names, embedding, "x")],
                arrays[_column(path, names, label, "y")],
            )
            if "x_test" not in names:
                return (x, y), None
            return (x, y), (arrays["x_test"], arrays[_column(path, names, "y_test")])
    except InvalidInput:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InvalidInput(f"cannot read {path} as Parquet or .npz: {error!r}") from None


def _column(path: Path, names: Sequence[str], *wanted: str) -> str:
    by_spelling = {name.strip().casefold(): name for name in names}
    for name in wanted:
        if found := name if name in names else by_spelling.get(name.casefold()):
            return found
    raise InvalidInput(
        f"{path} has no column {wanted[0]!r}, only {', '.join(names)}. Name one with "
        "--embedding-column or --label-column."
    )
