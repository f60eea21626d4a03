"""`shortlist study`."""

import argparse
from pathlib import Path

from shortlist import InvalidInput

_NUMBERS = {
    "rounds": "rounds of labeling (default: 10)",
    "size": "labels a round (default: 20)",
    "folds": "folds, when there is no test set (default: 5)",
    "repeats": "repetitions, each with its own seed (default: 2)",
    "random_repeats": "repetitions of random selection, if it should have more",
    "seed": "the seed that all others derive from (default: 0)",
    "workers": "processes (default: one for each core)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file",
        nargs="?",
        type=Path,
        help="Parquet, or .npz with x and y, and perhaps x_test and y_test",
    )
    source.add_argument(
        "--tutorial", action="store_true", help="the study of scikit-activeml's tutorial"
    )
    parser.add_argument("--test", type=Path, help="a test set, in place of k-fold")
    parser.add_argument("--embedding-column", default="embedding")
    parser.add_argument("--label-column", default="label")
    parser.add_argument(
        "--out",
        type=Path,
        default="study",
        help="a folder (default: study); finished runs in it are reused",
    )
    parser.add_argument(
        "--strategies",
        nargs="+",
        metavar="NAME[:OPTION=VALUE]",
        help="beside random (default: auto margin)",
    )
    parser.add_argument(
        "--classifiers",
        nargs="+",
        metavar="NAME",
        help="logistic (the default), parzen, gaussian_process",
    )
    for name, text in _NUMBERS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=text)
    parser.add_argument("--no-stratify", action="store_true", help="plain k-fold")


def run(arguments: argparse.Namespace) -> None:
    from shortlist.study import run_study, run_tutorial
    from shortlist.study.datasets import read_dataset

    given = {name: getattr(arguments, name) for name in (*_NUMBERS, "strategies", "classifiers")}
    settings = {name: value for name, value in given.items() if value is not None}
    settings["stratify"] = not arguments.no_stratify
    if arguments.tutorial:
        if arguments.test:
            raise InvalidInput("--tutorial makes its own data, so it takes no --test.")
        study = run_tutorial(arguments.out, **settings)
    else:
        columns = arguments.embedding_column, arguments.label_column
        samples, test = read_dataset(arguments.file, *columns)
        test = read_dataset(arguments.test, *columns)[0] if arguments.test else test
        study = run_study(*samples, arguments.out, test=test, **settings)
    print(f"{study}\n\nPlots and raw results are in {arguments.out}")
