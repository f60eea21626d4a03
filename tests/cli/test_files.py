"""Samples in, batches out and labels back, in the forms that people save."""

import csv
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support import data
from support.data import column
from support.servers import SHORTLIST

X = np.float32([[3, 4], [0, 1], [6, 8]])
FRAME = pd.DataFrame(
    {"id": [7, 8, 9], "embedding": list(X), "text": ["a,b", "é", "c"]}, index=[5, 1, 3]
)


def shards(name):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for number, rows in enumerate((FRAME[:2], FRAME[2:])):
        rows.to_parquet(f"parts/{number}.parquet")


def arrow(name, opener):
    table = pa.Table.from_pandas(FRAME, preserve_index=False)
    with opener(name, table.schema) as file:
        file.write(table)


WRITERS = {
    "pandas.parquet": FRAME.to_parquet,
    "polars.parquet": lambda n: pl.DataFrame(
        {"id": [7, 8, 9], "embedding": X, "text": list(FRAME.text)}
    ).write_parquet(n),
    "polars.arrow": lambda n: pl.from_pandas(FRAME).write_ipc(n),
    "parts": shards,
    "parts/*.parquet": shards,
    "stream.arrow": lambda n: arrow(n, pa.ipc.new_stream),
    "a.npz": lambda n: np.savez_compressed(
        n, id=[7, 8, 9], embedding=np.asfortranarray(X), text=list(FRAME.text)
    ),
    "a.jsonl": lambda n: FRAME.to_json(n, orient="records", lines=True),
    "numpy-style.csv": lambda n: FRAME.to_csv(n, index=False),
    "A.CSV": lambda n: (
        FRAME.assign(embedding=X.tolist())
        .rename(columns={"id": " ID"})
        .to_csv(n, sep=";", index=False)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_add_reads_every_kind_alike(cli, pool, name):
    WRITERS[name](name)
    assert cli("add", pool.name, name)["added"] == 3
    assert pool.samples().drop_columns(["state", "label", "batch"]).to_pydict() == {
        "id": [7, 8, 9],
        "text": list(FRAME.text),
    }
    assert column(pool.search([0, 0]), "distance") == [1, 5, 10]


def test_npy_rows_are_numbered_and_pushed(cli, pool):
    np.save("x.npy", data.vectors("normal", 9000, 4))
    np.save("p.npy", np.where(np.arange(9000)[:, None] == 8500, [0.5, 0.5], [1, 0]))
    cli("add", pool.name, "x.npy")
    cli("push", pool.name, "p.npy", "--model", "m", "--classes", "no,yes")
    assert cli("select", pool.name, "--size", 1, "--strategy", "margin")["ids"] == [8500]
    assert cli("pseudo-labels", pool.name)[0]["label"] == "no"


def test_a_column_has_one_type_however_late_it_shows(cli, pool):
    rows = [{"id": n, "zip": 10 + n, "note": None, "n": n} for n in range(50_000)]
    rows.append({"id": "007", "zip": "01234", "note": "late", "n": 0.5, "label": None})
    with open("a.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[-1])
        writer.writeheader()
        writer.writerows(rows)
    cli("add", pool.name, "a.csv")
    found = pool.samples(among=["1", "007"]).select(["id", "zip", "note", "n"]).to_pydict()
    assert found == {
        "id": ["1", "007"],
        "zip": ["11", "01234"],
        "note": [None, "late"],
        "n": [1, 0.5],
    }


def test_add_stores_labels_and_keeps_structs_as_text(cli, pool):
    records = [{"id": "a", "label": "x", "about": {"k": 1}}, {"id": "b", "label": None}]
    Path("a.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    assert cli("add", pool.name, "a.jsonl") == {"added": 2, "labeled": 1}
    assert column(pool.samples(), "about") == ['{"k": 1}', None]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"key,text\n1,a", "no header with a column 'id'"),
        ("a.csv", b"id,text\n1,caf\xe9", "not UTF-8"),
        ("a.csv", b"id,text\n1,a,b", "more cells than the header"),
        ("a.csv", b'id,text\n1,"open\n2,b', "cannot read"),
        ("a.csv", b"id,text\n1,a\n1,b", "more than once"),
        ("a.csv", b"id,embedding\n1,[1 2]\n2,[1 x]", "lists of numbers"),
        ("a.csv", b"id,text\n", "has no rows"),
        ("a.jsonl", b'{"id": 1}\n{"id"', "line 2"),
        ("a.jsonl", b'{"id": 1, "vector": [0.5]}', "Is it 'vector'"),
        ("a.parquet", b"junk", "cannot read"),
        ("a.xlsx", b"junk", "cannot read"),
        ("a.npy", b"", "cannot read"),
        ("a.pkl", b"", "cannot tell what"),
        pytest.param("a.csv", b"id\n" + b"1" * (1 << 24), "characters or more", id="endless line"),
        pytest.param("a.jsonl", b"[" * 10**6, "cannot read", id="endless nesting"),
    ],
)
def test_a_bad_file_is_named_and_makes_no_pool(cli, service, name, content, message):
    Path(name).write_bytes(content)
    assert message in cli("add", "never", name, fails=True)
    assert "never" not in [pool.name for pool in service.pools()]


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n1,spam\n2,\n3,ham\n",
        "\ufeffid;label;text\r\n1;spam;a, b\r\n2;;\r\n3;ham;c\r\n",
        "sep=;\nID ; Label \n 1 ; spam \n;\n\n2; \n3;ham",
        'Batch one, with id and label,,\n,,\n"text","Label","Id"\n"a\nb",spam,1\n,,2\n,ham,3.0\n',
        "id\tlabel\tnote\n1\tspam\n2\n3\tham\nid\tlabel\tnote\n\t\tdone\n",
    ],
)
def test_labels_come_back_as_a_spreadsheet_saves_them(cli, pool, text):
    pool.add([1, 2, 3])
    Path("b.csv").write_bytes(text.encode())
    assert cli("label", pool.name, "b.csv") == {"stored": 2, "unchanged": 0, "blank": 1}
    assert pool.labels().select(["id", "label"]).to_pydict() == {
        "id": [1, 3],
        "label": ["spam", "ham"],
    }


def fill_in(name, label):
    if name.endswith("xlsx"):
        workbook = openpyxl.load_workbook(name)
        for row in workbook.active.iter_rows(min_row=2):
            assert {cell.data_type for cell in row} <= {"s", "n"}
            row[1].value = label
        workbook.save(name)
    elif name.endswith("csv"):
        header, *rows = csv.reader(Path(name).read_text().splitlines())
        assert not any(cell.startswith(("=", "@")) for row in rows for cell in row)
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows([header, *([row[0], label, *row[2:]] for row in rows)])
    elif name.endswith("jsonl"):
        Path(name).write_text(Path(name).read_text().replace('"label": null', f'"label": {label}'))
    else:
        table = pq.read_table(name)
        pq.write_table(table.set_column(1, "label", [[label] * len(table)]), name)


@pytest.mark.parametrize("name", ["b.csv", "b.xlsx", "b.parquet", "b.jsonl"])
@pytest.mark.parametrize(
    "ids", [["007", "7", "=1+1", "'=x"], [1234567890123456789, 1234567890123456788, -5, 0]]
)
def test_fragile_ids_and_formulas_survive_the_trip(cli, pool, name, ids):
    pool.add(ids, metadata={"text": ["=cmd()", "@x", "\x07", ""], "Label": [1] * 4})
    cli("select", pool.name, "--size", 4, "--out", name)
    fill_in(name, 3)
    assert "holds labels that the pool lacks" in cli(
        "select", pool.name, "--size", 1, "--out", name, fails=True
    )
    cli("label", pool.name, name)
    assert pool.labels().select(["id", "label"]).to_pydict() == {"id": ids, "label": [3] * 4}
    cli("select", pool.name, "--size", 1, "--out", name)


@pytest.mark.parametrize(
    ("ids", "saved"),
    [
        (["007", "7"], "7"),
        (["007"], "7"),
        ([1234567890123456789, 1234567890123450000], "1234567890123450000"),
        ([1234567890123456789], "1.23457E+18"),
        (["1234567890123456789"], '"1,23457E+18"'),
    ],
)
def test_ids_that_a_spreadsheet_damaged_are_named_and_nothing_is_stored(cli, pool, ids, saved):
    pool.add(ids)
    pool.select(1, among=ids[:1])
    Path("b.csv").write_text(f"id,label\n{saved},x\n")
    assert "spreadsheet" in cli("label", pool.name, "b.csv", fails=True)
    assert len(pool.labels()) == 0


def test_a_labels_type_follows_the_pool_and_a_cell_may_hold_several(cli, new_pool):
    single, multiple = new_pool(), new_pool(task="multilabel")
    Path("b.csv").write_text("id,label\n2,5\n")
    single.add([1, 2])
    single.label([1], ["other"])
    cli("label", single.name, "b.csv")
    assert column(single.labels(), "label") == ["other", "5"]
    multiple.add([1, 2, 3])
    Path("b.csv").write_text('id,label\n1,"b, a"\n2,[]\n3,\n')
    cli("label", multiple.name, "b.csv")
    cli("labels", multiple.name, "--out", "out.csv")
    assert cli("label", multiple.name, "out.csv")["unchanged"] == 2
    assert column(multiple.labels(), "label") == [["a", "b"], []]


def test_numbers_and_dates_that_stay_text_are_named(service, folder, pool, tmp_path):
    (tmp_path / "a.csv").write_text("id;price;day;iso;text\n1.0;1200,5;31 Jan 2024;2024-01-31;a\n")
    command = [*SHORTLIST, "add", pool.name, tmp_path / "a.csv", "--data", folder]
    notes = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"column '(\w+)' is kept as text", notes)) == {"price", "day"}
    assert column(pool.samples(), "id") == [1]
