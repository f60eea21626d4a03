"""Deciding on samples as they arrive. Each is decided alone, so chunk size changes nothing.

Neither rule ever has asked for more than its rate of what it has seen.

The *quantile filter* asks when a score is in the top share of a recent window. The share is the
rate while a few labels are in hand, and moves with that reserve, which holds the rate under drift.
*Variable uncertainty* (Zliobaite et al. 2014) asks when the confidence is under a threshold, which
then falls by 1%, and otherwise rises by 1%.
"""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

_RESERVE = 10
_STEP = 0.01


@dataclass
class StreamFilter:
    method: str
    rate: float
    window: int
    seen: int = 0
    asked: int = 0
    threshold: float = 1.0
    recent: list[float] = field(default_factory=list)

    def decide(self, scores: Sequence[float], budget: float) -> list[bool]:
        """Higher scores are less sure. With no budget left, a sample is not even counted."""
        recent, ordered, answers = deque(self.recent), sorted(self.recent), []
        for score in scores:
            ask = False
            if budget >= 1:
                self.seen += 1
                reserve = self.rate * self.seen - self.asked
                if reserve >= 1 and self.method == "quantile":
                    higher = len(ordered) - bisect_right(ordered, score)
                    ask = higher <= len(ordered) * self.rate * reserve / _RESERVE or self.rate == 1
                elif reserve >= 1:
                    ask = 1 - score < self.threshold
                    self.threshold = max(1e-6, self.threshold * (1 - _STEP if ask else 1 + _STEP))
                self.asked, budget = self.asked + ask, budget - ask
            answers.append(ask)
            if self.method == "quantile":
                recent.append(score)
                insort(ordered, score)
                if len(recent) > self.window:
                    del ordered[bisect_left(ordered, recent.popleft())]
        self.recent = list(recent)
        return answers
