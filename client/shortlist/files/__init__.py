"""Reads and writes tables of samples and labels: Parquet, Arrow, NumPy, JSON Lines, CSV and .xlsx.

It also guards labels against what spreadsheets and labeling tools do to files.

Every command loads this package, so openpyxl and Arrow's larger parts are imported where used.
"""

from shortlist.files.cells import (
    ids_for,
    labels_for,
    looks_mistyped,
    metadata_of,
    refuse_damaged_ids,
    vectors_of,
)
from shortlist.files.labels import protect_labels, read_labels, refuse_renumbered_ids
from shortlist.files.reading import find_column, open_whole, read_batches, required_column
from shortlist.files.sheets import spelling
from shortlist.files.writing import as_json, cell_text, check_writable, records, write_table

__all__ = [
    "as_json",
    "cell_text",
    "check_writable",
    "find_column",
    "ids_for",
    "labels_for",
    "looks_mistyped",
    "metadata_of",
    "open_whole",
    "protect_labels",
    "read_batches",
    "read_labels",
    "records",
    "refuse_damaged_ids",
    "refuse_renumbered_ids",
    "required_column",
    "spelling",
    "vectors_of",
    "write_table",
]
