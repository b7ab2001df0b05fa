"""Whether one model does clearly better than another on the same held-out subjects."""

from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats

CLEAR = 2.0
"""A gain of so many standard errors is clear."""


class Gain(NamedTuple):
    """The mean over subjects of one model's score less another's, with its standard error."""

    mean: float
    standard_error: float

    @property
    def is_clear(self) -> bool:
        """Whether the first model is better by more than the spread over subjects explains."""
        return self.mean > CLEAR * self.standard_error


def gain(scores: Floats, reference: Floats) -> Gain:
    """Of `scores` over `reference`, both [subject] and higher where better."""
    with np.errstate(invalid="ignore"):  # a likelihood of zero leaves no standard error
        differences = scores - reference
        spread = differences.std(ddof=1)
    return Gain(float(differences.mean()), float(spread / np.sqrt(len(differences))))
