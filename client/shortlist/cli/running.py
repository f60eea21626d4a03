"""The commands that start their own server."""

import os
from argparse import Namespace
from pathlib import Path

from shortlist import InvalidInput
from shortlist.cli.context import standalone
from shortlist.cli.flags import flag, one_of, switch
from shortlist.program import SERVER_COMMAND, require_unix

_NUMBERS = {
    "rounds": "rounds of labeling (default: 10)",
    "size": "labels a round (default: 20)",
    "folds": "folds, when there is no test set (default: 5)",
    "repeats": "repetitions, each with its own seed (default: 2)",
    "random_repeats": "repetitions of random selection, if it should have more",
    "seed": "the seed that all others derive from (default: 0)",
    "workers": "processes (default: one for each core)",
}


@standalone()
def serve(args: Namespace) -> None:
    """run a server"""
    require_unix()
    os.execv(SERVER_COMMAND[0], [*SERVER_COMMAND, *args.words])


@standalone()
def demo(args: Namespace) -> None:
    """run the whole loop on handwritten digits

    It compares shortlist with random selection, in a temporary folder.

    Example:
      shortlist demo
    """
    from shortlist.cli.demo import run_demo

    run_demo()


@standalone(
    one_of(
        flag("file", nargs="?", type=Path, help="Parquet or .npz, with a label for every sample"),
        switch("--tutorial", "run the study of scikit-activeml's tutorial instead"),
        required=True,
    ),
    flag("--test", type=Path, help="a file with a test set, in place of k-fold"),
    flag("--embedding-column", default="embedding", help="the file's vectors (default: embedding)"),
    flag("--label-column", default="label", help="the file's labels (default: label)"),
    flag("--out", type=Path, default="study", help="a folder for the results (default: study)"),
    flag("--strategies", nargs="+", metavar="NAME[:OPTION=VALUE]", help="default: auto margin"),
    flag(
        "--classifiers",
        nargs="+",
        metavar="NAME",
        help="logistic (the default), parzen, gaussian_process",
    ),
    *(
        flag(f"--{name.replace('_', '-')}", type=int, metavar="N", help=text)
        for name, text in _NUMBERS.items()
    ),
    switch("--no-stratify", "use plain k-fold, which does not balance the classes"),
)
def study(args: Namespace) -> None:
    """compare strategies on a labeled dataset

    It simulates labeling with each strategy, and with random selection. An .npz
    file may hold x and y, and perhaps x_test and y_test. Finished runs in the
    folder of results are reused.

    Example:
      shortlist study labeled.parquet --strategies auto badge --size 100
    """
    from shortlist.study import run_study, run_tutorial
    from shortlist.study.datasets import read_dataset

    given = {name: getattr(args, name) for name in (*_NUMBERS, "strategies", "classifiers")}
    settings = {name: value for name, value in given.items() if value is not None}
    settings["stratify"] = not args.no_stratify
    if args.tutorial:
        if args.test:
            raise InvalidInput("--tutorial makes its own data, so it takes no --test.")
        result = run_tutorial(args.out, **settings)
    else:
        columns = args.embedding_column, args.label_column
        samples, test = read_dataset(args.file, *columns)
        test = read_dataset(args.test, *columns)[0] if args.test else test
        result = run_study(*samples, args.out, test=test, **settings)
    print(f"{result}\n\nPlots and raw results are in {args.out}")
