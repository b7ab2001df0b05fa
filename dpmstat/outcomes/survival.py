"""Product-limit estimates on plain arrays: censoring weights, cumulative incidence, Cox risk."""

from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints

Z = 1.959963984540054
"""The normal quantile of a two-sided 95% interval."""


class FollowUp(NamedTuple):
    """[subject]: how long each was followed, and what ended it; neither flag means censoring."""

    time: Floats
    event: Bools
    competing: Bools

    def select(self, subjects: Bools | Ints) -> "FollowUp":
        return FollowUp(self.time[subjects], self.event[subjects], self.competing[subjects])

    def cases(self, horizon: float) -> Bools:
        """Who had the event by `horizon`."""
        return self.event & (self.time <= horizon)

    def controls(self, horizon: float) -> Bools:
        """Who is known not to have had it: still followed then, or ended by a competing event."""
        return ~self.cases(horizon) & ((self.time >= horizon) | self.competing)


def censoring_weights(follow: FollowUp, horizon: float, counts: Floats) -> Floats:
    """[subject]: `counts` over the chance of staying in view; zero if censored before `horizon`.

    At a tied time, events come before censoring.
    """
    times, slot = np.unique(follow.time, return_inverse=True)
    censored = np.bincount(slot, counts * ~(follow.event | follow.competing))
    exposed = counts.sum() - np.cumsum(np.bincount(slot, counts)) + censored
    in_view = np.cumprod(np.append(1, 1 - censored / np.maximum(exposed, 1)))
    chance = in_view[np.searchsorted(times, np.minimum(follow.time, horizon))]
    known = (follow.cases(horizon) | follow.controls(horizon)) & (counts > 0)
    return np.where(known, counts, 0) / np.where(known, chance, 1)


class Incidence(NamedTuple):
    """[distinct time]: the chance of having had the event by then."""

    time: Floats
    at_risk: Floats
    events: Floats
    estimate: Floats
    standard_error: Floats


def incidence(follow: FollowUp) -> Incidence:
    """Aalen and Johansen's estimate, which without competing events is one minus Kaplan-Meier.

    The variance is the delta method's, and then Greenwood's.
    """
    times, slot = np.unique(follow.time, return_inverse=True)
    at_risk = np.cumsum(np.bincount(slot)[::-1])[::-1].astype(float)
    events = np.bincount(slot, follow.event).astype(float)
    ended = events + np.bincount(slot, follow.competing)
    free = np.cumprod(np.append(1, 1 - ended / at_risk))[:-1]
    estimate = np.cumsum(free * events / at_risk)
    greenwood = ended / (at_risk * np.maximum(at_risk - ended, 1))
    own, cross = free**2 * events * (at_risk - events) / at_risk**3, free * events / at_risk**2
    variance = (
        estimate**2 * np.cumsum(greenwood)
        - 2 * estimate * np.cumsum(greenwood * estimate + cross)
        + np.cumsum(greenwood * estimate**2 + 2 * cross * estimate + own)
    )
    return Incidence(times, at_risk, events, estimate, np.sqrt(np.maximum(variance, 0)))


class RiskSets(NamedTuple):
    """Who is at risk at each event, in order of time.

    Ties are Efron's: from the risk set of each tied event, a further share of all of them is gone.
    """

    times: Floats
    """[slot]: the distinct times."""
    slot_of: Ints
    """[subject]"""
    event: Bools
    """[subject]"""
    slot: Ints
    """[event]"""
    share: Floats
    """[event]: of the events at its time, how much has left its risk set."""

    @classmethod
    def of(cls, time: Floats, event: Bools) -> "RiskSets":
        times, slot_of = np.unique(time, return_inverse=True)
        slot = np.sort(slot_of[event])
        share = (np.arange(len(slot)) - np.searchsorted(slot, slot)) / np.bincount(slot)[slot]
        return cls(times, slot_of, event, slot, share)

    def sums(self, values: Floats) -> Floats:
        """[event, ...]: of values[subject, ...] over its risk set."""
        leaving, tied = np.zeros((2, len(self.times), *values.shape[1:]))
        np.add.at(leaving, self.slot_of, values)
        np.add.at(tied, self.slot_of[self.event], values[self.event])
        return np.asarray(
            leaving[::-1].cumsum(axis=0)[::-1][self.slot] - (self.share * tied[self.slot].T).T
        )

    def by_time(self, values: Floats) -> Floats:
        """[slot]: the sum of values[event]."""
        return np.asarray(np.bincount(self.slot, values, len(self.times)), float)

    def hazards(self, relative: Floats) -> Floats:
        """[slot]: the steps of Breslow's cumulative hazard, for a relative hazard of 1."""
        return self.by_time(1 / self.sums(relative))


def baseline_hazard(time: Floats, event: Bools, relative: Floats, horizon: float) -> float:
    """The cumulative hazard at `horizon`, for a relative hazard of 1."""
    sets = RiskSets.of(time, event)
    return float(sets.hazards(relative)[sets.times <= horizon].sum())
