import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import ttest_rel
from skactiveml.classifier import ParzenWindowClassifier
from sklearn.datasets import load_digits
from sklearn.svm import LinearSVC

import shortlist
from shortlist.study import ParzenWindow, run_study, splits, tutorial_data
from shortlist.study.datasets import read_dataset
from shortlist.study.summary import summarise
from support.servers import SHORTLIST

X, Y = load_digits(n_class=5, return_X_y=True)


def test_a_study_is_paired_seeded_and_resumes(tmp_path):
    def first_rows(round):
        return np.arange(round.size) + len(round.labeled)

    settings = {
        "strategies": {
            "auto": "auto",
            "cal": "cal:neighbours=3",
            "bald": "bald",
            "own": first_rows,
        },
        "classifiers": ["logistic", LinearSVC()],
        "rounds": 3,
        "size": 5,
        "folds": 2,
        "repeats": 1,
    }
    study = run_study(X / 16, np.array(list("abcde"))[Y], tmp_path, **settings)
    assert len(study.results) == 5 * 2 * 2 * 3
    assert pq.read_table(tmp_path / "results.parquet") == study.results
    assert [plot.name for plot in study.plots] == ["logistic.png", "LinearSVC.png"]
    assert all(
        row["difference"] > 0.05 for row in study.summary.to_pylist() if row["strategy"] == "auto"
    )

    runs = sorted((tmp_path / "runs").iterdir())
    for lost in runs[:4]:
        lost.unlink()
    written = [run.stat().st_mtime_ns for run in runs[4:]]
    assert run_study(X / 16, Y, tmp_path, workers=1, **settings).results == study.results
    assert [run.stat().st_mtime_ns for run in runs[4:]] == written


def test_splits_are_stratified_shuffled_and_derive_from_one_seed():
    made = list(splits(Y, repeats=2, folds=3, seed=7))
    assert sorted(np.concatenate([split.test for split in made[:3]])) == list(range(len(Y)))
    assert all(np.ptp(np.bincount(Y[split.test])) <= 3 for split in made)
    assert (
        sorted(made[0].pool)
        == np.setdiff1d(range(len(Y)), made[0].test).tolist()
        != made[0].pool.tolist()
    )
    again, other = (next(splits(Y, 1, 3, seed)) for seed in (7, 8))
    assert (again.seed, again.pool.tolist()) == (made[0].seed, made[0].pool.tolist())
    assert len({split.seed for split in [*made, other]}) == 7


def test_the_summary_by_hand():
    curves = {
        "random": [[0.2, 0.4, 0.6, 0.7], [0.2, 0.5, 0.6, 0.7], [0.2, 0.3, 0.6, 0.7]],
        "good": [[0.4, 0.6, 0.8, 0.8], [0.5, 0.6, 0.8, 0.9], [0.3, 0.6, 0.8, 0.7]],
        "bad": [[0.1, 0.2, 0.3, 0.4]] * 3,
    }
    rows = [
        {
            "classifier": "c",
            "strategy": name,
            "repeat": run,
            "fold": 0,
            "labels": 10 * step,
            "accuracy": value,
        }
        for name, runs in curves.items()
        for run, curve in enumerate(runs)
        for step, value in enumerate(curve, 1)
    ]
    good, _, bad = summarise(pa.Table.from_pylist(rows)).to_pylist()
    interval = ttest_rel(
        np.mean(curves["good"], 1), np.mean(curves["random"], 1)
    ).confidence_interval()
    assert [
        good[key] for key in ("area", "difference", "low", "high", "labels_saved")
    ] == pytest.approx([0.65, 0.175, *interval, 1 - 25 / 40])
    assert np.isnan(bad["labels_saved"])


def test_the_parzen_window_equals_scikit_activemls():
    x, y = tutorial_data()
    ours = ParzenWindow.for_pool(x).fit(x[:30], y[:30])
    theirs = ParzenWindowClassifier(metric_dict={"gamma": ours.gamma}).fit(x[:30], y[:30])
    assert ours.gamma == pytest.approx(399 * np.log(399 / 2e-12) / (1600 * x.var(0).sum()))
    queries = np.vstack([x, [[1e4, 1e4]]])
    np.testing.assert_allclose(
        ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-9
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[1:]}, "one row for each label"),
        ({"y": Y * 0}, "one class"),
        ({"size": 500}, "more than the pool's"),
        ({"folds": 500}, "cannot make 500 folds"),
        ({"classifiers": ["forest"]}, "one of logistic"),
        ({"strategies": ["margn"], "rounds": 1, "repeats": 1, "folds": 2}, "Did you mean 'margin'"),
    ],
)
def test_mistakes_are_named(tmp_path, change, message):
    with pytest.raises(shortlist.InvalidInput, match=message):
        run_study(**{"x": X, "y": Y, "out": tmp_path} | change)


def test_the_command_reads_npz_and_parquet_alike(tmp_path):
    np.savez(tmp_path / "all.npz", x=X[:600], y=Y[:600], x_test=X[600:], y_test=Y[600:])
    for name, rows in (("pool", slice(600)), ("test", slice(600, None))):
        pq.write_table(
            pa.table({"embedding": list(X[rows]), "label": Y[rows]}), tmp_path / f"{name}.parquet"
        )

    def study(*arguments):
        flags = [
            "--strategies",
            "margin",
            "--classifiers",
            "parzen",
            "--rounds",
            "2",
            "--size",
            "5",
        ]
        return subprocess.run(
            [*SHORTLIST, "study", *arguments, *flags], cwd=tmp_path, capture_output=True, text=True
        )

    printed = study("all.npz").stdout
    assert "| parzen     | margin " in printed
    assert study("pool.parquet", "--test", "test.parquet").stdout == printed
    failed = study("pool.parquet", "--label-column", "class")
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert "no column 'class'" in failed.stderr


def test_a_dataset_needs_no_ids_and_may_hold_other_arrays(tmp_path):
    extras = {"names": np.array([None, "a"]), "version": 3}
    np.savez(tmp_path / "a.npz", X=X[:9], y=Y[:9], X_test=X[:4], y_test=Y[:4], **extras)
    samples, test = read_dataset(tmp_path / "a.npz", "embedding", "label")
    assert [part.shape for part in (*samples, *test)] == [(9, 64), (9,), (4, 64), (4,)]

    table = pa.table({" Embedding": list(X[:9]), "label": Y[:9]})
    pq.write_table(table, tmp_path / "no-suffix")
    pq.write_to_dataset(table, tmp_path / "by-label", partition_cols=["label"])
    for name in ("no-suffix", "by-label"):
        (x, y), test = read_dataset(tmp_path / name, "embedding", "label")
        assert (len(x), sorted(y.to_pylist()), test) == (9, sorted(Y[:9]), None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.parquet", "cannot read .*missing.parquet as Parquet or .npz: .*No such file"),
        ("empty.npz", "cannot read .*empty.npz as Parquet or .npz"),
        ("text.csv", "cannot read .*text.csv as Parquet or .npz"),
        ("half.npz", "half.npz has no column 'y_test', only x, y, x_test"),
        ("xy.parquet", "xy.parquet has no column 'embedding', only x, y. .* --embedding-column"),
    ],
)
def test_a_bad_dataset_is_named(tmp_path, name, message):
    (tmp_path / "empty.npz").touch()
    (tmp_path / "text.csv").write_text("embedding,label\n1,2\n")
    np.savez(tmp_path / "half.npz", x=X, y=Y, x_test=X)
    pq.write_table(pa.table({"x": list(X), "y": Y}), tmp_path / "xy.parquet")
    with pytest.raises(shortlist.InvalidInput, match=message):
        read_dataset(tmp_path / name, "embedding", "label")
