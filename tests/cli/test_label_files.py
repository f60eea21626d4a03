"""A file of labels is checked against its batch, and never lost to another command's output."""

import csv
import json
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from support import data
from support.data import column
from support.servers import eventually


@pytest.fixture
def stocked(pool):
    pool.add(range(200), data.vectors("normal", 200, 4), {"batch": ["lot 7"] * 200})
    pool.push(range(200), "m", data.probabilities(200, 2), classes=["a", "b"])
    return pool


def filled(cli, pool, name="b", **changes):
    cli("select", pool.name, "--size", 5, "--name", name, "--where", "id > 99", "--out", "out.csv")
    pd.read_csv("out.csv").assign(label="a", **changes).to_csv(f"{name}.csv", index=False)
    os.remove("out.csv")
    return f"{name}.csv"


def test_a_batchs_file_names_it_and_renumbered_ids_are_refused(cli, stocked):
    right, wrong = filled(cli, stocked), filled(cli, stocked, "c", id=range(1, 6))
    assert list(pd.read_csv(right).iloc[0, 3:].items()) == [
        ("metadata.batch", "lot 7"),
        ("batch", "b"),
    ]
    refusal = cli("label", stocked.name, right, wrong, fails=True)
    assert ("'c' did not hand out 5" in refusal, stocked.status().labeled) == (True, 0)
    assert cli("label", stocked.name, right)["stored"] == 5
    assert cli("label", stocked.name, wrong, "--import")["stored"] == 5


def test_a_file_that_names_no_batch_must_mostly_answer_one_while_one_is_open(cli, stocked):
    def write(ids):
        Path("a.jsonl").write_text("\n".join(json.dumps({"id": id, "label": "a"}) for id in ids))
        return "a.jsonl"

    assert cli("label", stocked.name, write([1, 2, 3]))["stored"] == 3
    picked = stocked.select(5, among=range(100, 200), name="open").ids.tolist()
    assert cli("label", stocked.name, write([1, 2, 3]))["unchanged"] == 3
    assert "'open' is waiting" in cli("label", stocked.name, write([4, 5, picked[0]]), fails=True)
    assert cli("label", stocked.name, write([4, *picked[:2]]))["stored"] == 3
    assert cli("label", stocked.name, write([5, 6]), "--import")["stored"] == 2


def test_another_pools_batch_is_refused_but_its_listing_is_taken(cli, stocked, new_pool):
    (other := new_pool()).add(range(200))
    file = filled(cli, stocked)
    assert "Is it another pool's?" in cli("label", other.name, file, fails=True)
    cli("label", stocked.name, file)
    cli("labels", stocked.name, "--out", "saved.csv")
    assert cli("label", other.name, "saved.csv")["stored"] == 5


@pytest.mark.parametrize("command", ["release", "exclude"])
def test_a_batchs_unanswered_rows_change_alone(cli, stocked, command):
    ids = stocked.select(4, name="b").ids
    stocked.label(ids[:1], ["a"])
    stocked.exclude(ids[1:2])
    assert cli(command, stocked.name, "--batch", "b") == {"changed": 2}
    status = stocked.status()
    assert (status.labeled, status.excluded) == (1, 1 if command == "release" else 3)


COMMANDS = "labels,samples,batches,models,duplicates,pseudo-labels --delta 1,clusters -k 2"


@pytest.mark.parametrize("command", [*COMMANDS.split(","), "select --size 1", "report"])
def test_no_command_replaces_labels_that_are_not_stored(cli, stocked, command):
    name, *flags = command.split()
    file = filled(cli, stocked)
    for text in (Path(file).read_text(), Path(file).read_text().replace("label", "topic")):
        Path(file).write_text(text)
        refusal = cli(name, stocked.name, *flags, "--out", file, fails=True)
        assert ("labels" in refusal or ".html" in refusal, Path(file).read_text()) == (True, text)
    assert stocked.status().pending == 5


@pytest.mark.parametrize("command", COMMANDS.split(","))
@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
def test_a_command_replaces_its_own_earlier_output(cli, stocked, command, file):
    name, *flags = command.split()
    stocked.label([1, 2, 3], ["a"] * 3)
    cli(name, stocked.name, *flags, "--out", file)
    os.utime(file, (0, 0))
    stocked.label([1], ["b"], overwrite=True)
    stocked.unlabel([2])
    assert "rows" in cli(name, stocked.name, *flags, "--out", file)


def test_a_listing_of_labels_that_the_pool_has_lost_is_kept_beside_the_new_one(cli, stocked):
    stocked.label([1, 2], ["a", "b"])
    cli("labels", stocked.name, "--out", "a.csv")
    stocked.unlabel([2])  # or a backup from before that label was restored
    assert cli("labels", stocked.name, "--out", "a.csv")["rows"] == 1
    (copy,) = Path().glob("a.*.csv")
    assert (copy.name in cli.errors, cli("label", stocked.name, copy)["stored"]) == (True, 1)


def test_each_file_is_checked_alone_and_also_after_its_batch_has_expired(cli, stocked):
    good = stocked.select(9, among=range(100, 200), expires_in=0.2).ids
    for name, ids in (("good.csv", good), ("bad.csv", [1, 2])):
        pd.DataFrame({"id": ids, "label": "a"}).to_csv(name, index=False)
    eventually(lambda: not stocked.status().pending)
    assert "renumbered" in cli("label", stocked.name, "good.csv", "bad.csv", fails=True)
    assert cli("label", stocked.name, "good.csv")["stored"] == 9


def test_a_batch_shared_out_over_sheets_is_read_whole(cli, stocked):
    frame = pd.read_csv(filled(cli, stocked))
    with pd.ExcelWriter("two.xlsx") as book:
        frame[:2].to_excel(book, sheet_name="first", index=False)
        pd.DataFrame({"id": [1], "meaning": ["a"]}).to_excel(book, sheet_name="key", index=False)
        frame[2:].to_excel(book, sheet_name="second", index=False)
    assert cli("label", stocked.name, "two.xlsx")["stored"] == 5


def test_answers_in_a_column_of_their_own_are_not_replaced(cli, stocked):
    file = filled(cli, stocked)
    pd.read_csv(file).assign(label=None, intent="a").to_csv(file, index=False)
    assert "added the column 'intent'" in cli("batch", stocked.name, "b", "--out", file, fails=True)


def test_a_correction_typed_into_a_listing_is_not_replaced(cli, stocked):
    stocked.label([1], ["a"])
    cli("labels", stocked.name, "--out", "a.csv")
    Path("a.csv").write_text(Path("a.csv").read_text().replace("1,a", "1,b"))
    os.utime("a.csv", (2e9, 2e9))
    assert "pool lacks" in cli("labels", stocked.name, "--out", "a.csv", fails=True)


def test_a_matrix_of_labels_in_a_file_holds_indicators(cli, new_pool):
    np.savez("a.npz", id=[1, 2], label=[[0, 0, 1], [1, 1, 0]])
    added, labeled = new_pool(task="multilabel"), new_pool(task="multilabel")
    labeled.add([1, 2])
    cli("add", added.name, "a.npz")
    cli("label", labeled.name, "a.npz")
    assert column(added.labels(), "label") == column(labeled.labels(), "label") == [[2], [0, 1]]


def test_a_workbook_holds_what_excel_will_show_as_the_same_text(cli, pool):
    ids, smile = ["tile_x0100_y0200", "a_x0041_x0042_"], "\N{GRINNING FACE}"
    pool.add(ids, metadata={"text": ["a\ufffe\uffff", smile * 20_000]})
    cli("select", pool.name, "--size", 2, "--out", "b.xlsx")
    with zipfile.ZipFile("b.xlsx") as archive:
        xml = "".join(archive.read(name).decode() for name in archive.namelist())
    shown = re.sub("_x([0-9A-F]{4})_", lambda code: chr(int(code[1], 16)), xml)
    assert all(f">{id}<" in shown for id in ids)
    rows = openpyxl.load_workbook("b.xlsx").active.iter_rows(min_row=2, values_only=True)
    assert {row[3] for row in rows} == {"a\ufffd\ufffd", smile * 16_383}
    assert cli("release", pool.name, "b.xlsx") == {"changed": 2}


@pytest.mark.parametrize(("value", "mark"), [("e", ""), ("é", "\ufeff"), (["é"], "\ufeff")])
def test_a_csv_file_has_a_byte_order_mark_if_excel_needs_one(cli, pool, value, mark):
    pool.add([1], metadata={"text": [value]})
    cli("samples", pool.name, "--out", "a.csv")
    assert next(csv.reader(Path("a.csv").read_text("utf-8").splitlines()))[0] == f"{mark}id"


def test_what_a_result_left_out_or_borrowed_is_said(cli, pool):
    pool.add(range(9))
    pool.push(range(5), "net", embeddings=np.eye(5))
    pool.set_budget(3)
    for words, said in (
        (["clusters", "-k", 2], ["4 samples were left out", "model 'net'"]),
        (["select", "--size", 1], ["4 samples were left out", "model 'net'"]),
        (["create-pool", "--budget", 9], ["Warning: the pool"]),
    ):
        cli(words[0], pool.name, *words[1:], as_json=False)
        assert all(text in cli.errors for text in said)
