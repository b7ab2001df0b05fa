"""How far each value lies from what a fitted model expects, in terms that all models share.

A *state* is a subtype with a place on its course: a stage, or a disease time. A visit's residuals
are taken at a few equally likely states of its posterior. At a state drawn from the posterior,
residuals are distributed as at the true one, whichever values were observed (Johnson 2007).
"""

from typing import NamedTuple, Self

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints

_QUANTILES = (np.arange(8) + 0.5) / 8
_UNEXPECTED = 0.01
"""A state counts as a reversal where earlier visits gave it, and all before it, under so much."""


class States(NamedTuple):
    """Some visits' likely states, and how those stand to the subject's other visits."""

    subtype: Ints
    """[visit, state]"""
    place: Ints
    """[visit, state]"""
    is_linked: Bools
    """[visit]: whether the subject's other visits bear on its posterior."""
    reversal: Floats
    """[visit]: on the scale of a squared residual, how firmly earlier visits had put the subject
    further on, or in another subtype."""

    @classmethod
    def of(cls, filtered: Floats, smoothed: Floats | None, starts: Ints, measured: Bools) -> Self:
        """By systematic sampling of the posterior [visit, subtype, place]: `smoothed`, given all
        visits, if there is one, or else `filtered`, given those so far.

        Each subject's visits begin at `starts`, and those with any marker are `measured`.
        """
        probability = filtered if smoothed is None else smoothed
        n_visits, _, n_places = probability.shape
        below = probability.reshape(n_visits, -1).cumsum(axis=1)[:, :-1]
        state = np.column_stack([(below < quantile).sum(axis=1) for quantile in _QUANTILES])
        subtype, place = np.divmod(state, n_places)
        so_far = np.r_[0, measured.cumsum()]
        subject = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        follows = so_far[:-1] > so_far[starts[subject]]
        later = np.flatnonzero(follows)
        expected = filtered.cumsum(axis=2)[later[:, None] - 1, subtype[later], place[later]]
        reversal = np.zeros(n_visits)
        reversal[later] = -2 * np.log(np.clip(expected / _UNEXPECTED, 1e-300, 1)).mean(axis=1)
        is_linked = follows if smoothed is None else np.diff(so_far[starts])[subject] > 1
        return cls(subtype, place, is_linked, reversal)


class Residuals(NamedTuple):
    """Of consecutive visits, in SDs of the noise and positive where worse than expected."""

    states: States
    mean: Floats
    """[visit, state, marker]: the residual, or its mean where a reading stands for a range. 0 where
    the value is missing."""
    variance: Floats
    """[visit, state, marker]: within such a range."""
    progress: Floats
    """[visit, state, marker]: how much of its whole change the marker has made, from 0 to 1."""
    observed: Bools
    """[visit, marker]"""
    is_exact: Bools
    """[visit, marker]: whether `loading` applies to it."""
    loading: Floats
    """[marker, factor]: on the factors of the noise, if the model has any."""
