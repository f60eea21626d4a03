"""Compares strategies by simulating labeling on a dataset whose labels you already have.

Start with `run_study`. A *run* is one strategy with one classifier on one split of the data. It
starts with no labels. In each *round* it selects some samples through a real server, reveals their
labels, refits the classifier and measures its accuracy.

Example:
    The other examples each go on from this one.

    >>> from shortlist.study import *
    >>> x, y = tutorial_data()
    >>> x.shape, y.shape
    ((400, 2), (400,))
"""

from shortlist.study.classifiers import ParzenWindow
from shortlist.study.protocol import Round, Split, splits
from shortlist.study.runner import Study, run_study
from shortlist.study.tutorial import run_tutorial, tutorial_data

__all__ = [
    "ParzenWindow",
    "Round",
    "Split",
    "Study",
    "run_study",
    "run_tutorial",
    "splits",
    "tutorial_data",
]
