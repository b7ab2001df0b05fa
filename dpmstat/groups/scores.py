"""What each subject says about departures from the course that was fitted to everyone.

A *score* is the derivative of a subject's log-likelihood in one direction, or a like quantity whose
mean is zero under the model whichever markers and visits the subject has (Rao 1948). One set of
scores serves every permutation.
"""

from dataclasses import dataclass

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints

_MOST_KNOTS = 10
_EM_STEPS = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class SubjectScores:
    """The directions that are tested, and those in which groups are free to differ."""

    order: Floats
    """[subject, subtype, event]: higher where the event seems to come earlier."""
    level: Floats
    """[subject, marker]: higher where the marker is worse at every stage."""
    entry: Floats
    """[subject, subtype, knot]: the posterior of the place at entry, less its prior."""
    severity: Floats
    """[subject]: the expected place at entry, from 0 to 1."""
    membership: Floats
    """[subject, subtype]: its posterior probability."""
    marker: Ints
    """[event]: whose event it is."""
    measured: Bools
    """[subject, marker]"""
    noise: Floats
    """[marker, marker]: the covariance of one visit's noise, in the units of `level`."""
    restaging: Floats | None = None
    """[subject, any]: how an error in each event's fitted step would move the expected stage."""
    progress: Floats | None = None
    """[subject, part of the course]: higher where the subject goes through it faster."""
    pace: Floats | None = None
    """[subject]: higher where the whole course goes faster."""
    followed: Bools | None = None
    """[subject]: whether `pace` says anything."""
    size: Floats | None = None
    """[subject, subtype, event]: higher where a curve rises further."""


def entry_weights(likelihood: Floats, diagnosis: Ints) -> Floats:
    """[diagnosis, subtype, place]: the probability of entering there, by EM.

    likelihood[subject, subtype, place] may have any factor for each subject. The prior is worth one
    subject, spread over the places that anyone can have.
    """
    possible = likelihood.any(axis=0)
    prior, weights = possible / possible.sum(), []
    for own in range(diagnosis.max() + 1):
        rows, shares = likelihood[diagnosis == own].reshape(-1, prior.size), prior.ravel()
        for _ in range(_EM_STEPS):
            counts = shares * (1 / (rows @ shares) @ rows)
            shares = (counts + prior.ravel()) / (len(rows) + 1)
        weights.append(shares.reshape(prior.shape))
    return np.array(weights)


def hat_basis(places: Floats, n_places: int) -> Floats:
    """[..., knot]: linear B-splines at places from 0 to 1. Few places have a knot each."""
    n_knots = min(n_places, _MOST_KNOTS)
    return np.asarray(np.maximum(1 - np.abs(places[..., None] * (n_knots - 1) - range(n_knots)), 0))
