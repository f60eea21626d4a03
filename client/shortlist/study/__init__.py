"""Simulates labeling on a labeled dataset, through the real service, to compare strategies."""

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
