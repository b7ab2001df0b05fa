"""Whether fits to disjoint halves of the subjects agree as well as their own intervals promise.

Two halves' estimates differ by two independent errors, and so do two draws from one half's
posterior. The agreement of such draws is therefore the reference. A weak order has wide intervals
and a low reference; what fails is a fit that is sure of an order which the other half denies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats
from dpmstat.curves.description import Z_95
from dpmstat.data.prepare.design import Design
from dpmstat.models.agreement import order_agreement, positions_of, subtypes_of
from dpmstat.models.base import Model
from dpmstat.models.folds import fit_fold
from dpmstat.results.events import EventFit
from dpmstat.serialise.tags import stored_as
from dpmstat.validation.verdicts import LEVEL, Verdict

_PAIRS = 500
"""Of draws, from each half."""
_LITTLE_AGREEMENT = 0.5
"""Below this tau, the halves disagree on over a quarter of the pairs of events."""


@stored_as("ValidationHalf")
class Half(NamedTuple):
    """What one half's fit says."""

    positions: Floats
    """[subtype, event]"""
    promised: Floats
    """[pair]: Kendall's tau between two draws of its orders. Empty if it has no intervals."""
    subtypes: Floats
    """[row of the whole table]. Empty for a model of one course."""


def why_not_halves(model: Model, design: Design) -> str | None:
    if getattr(model, "order", None) is not None:
        return "order= fixes the order, so the halves cannot differ."
    if len(design.markers) < 2:
        return "One marker has no order to agree on."
    return None


def fit_half(
    model: Model, half: pd.DataFrame, whole: pd.DataFrame, like: Design, seed: int
) -> Half:
    """With the model's own sampling, since its intervals are on trial; never with none."""
    fitted = fit_fold(model, half, like, seed, n_samples=getattr(model, "n_samples", None) or None)
    rng = np.random.default_rng(seed)
    return Half(
        positions_of(fitted),
        _promised_agreement(fitted, rng),
        subtypes_of(fitted, whole) if len(fitted.fractions_) > 1 else np.zeros(0),
    )


def check_halves(halves: Sequence[Half], n_subjects: int) -> Verdict:
    if len(halves) < 2:
        return Verdict.not_run("halves", "Half of the subjects could not be fitted.")
    agreement = order_agreement([half.positions for half in halves])
    if not all(len(half.promised) for half in halves):
        reason = f"The fit has no intervals by which to judge a Kendall's tau of {agreement:.2f}."
        return Verdict.not_run("halves", reason)
    promised = np.concatenate([half.promised for half in halves])
    least = float(np.quantile(promised, LEVEL, method="lower"))
    check = Verdict("halves", agreement, promised.mean(), least, most=1.0, subjects=n_subjects)
    note = "The halves agree little, as their wide intervals foretold: the order is uncertain."
    return check.weak_if(agreement < _LITTLE_AGREEMENT, note)


def _promised_agreement(model: Model, rng: np.random.Generator) -> Floats:
    """Each event is drawn from its own distribution, which is all that every fit keeps."""
    fit = model.result_
    if isinstance(fit, EventFit):
        below = fit.position_probability.cumsum(axis=2)

        def draw() -> Floats:
            position = (below < rng.random((*below.shape[:2], 1))).sum(axis=2)
            return np.asarray(position + rng.random(position.shape))  # which breaks ties

    else:
        times = model.events_.pivot(index="subtype", columns="event")
        time, lower, upper = (
            times[f"time{end}"].to_numpy(float) for end in ("", "_lower", "_upper")
        )
        if np.isnan(upper - lower).any():
            return np.zeros(0)

        def draw() -> Floats:
            z = rng.normal(size=time.shape) / Z_95
            return np.asarray(time + z * np.where(z > 0, upper - time, time - lower))

    return np.array([order_agreement([draw(), draw()]) for _ in range(_PAIRS)])
