"""The exact likelihood, and the posterior of subtype and stage, in float64.

Every reported value comes from here. The model is a mixture of hidden Markov models, given as
arrays alone: nothing here knows of markers, orders or rates.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model import forward_backward
from dpmstat.jit.kernel import lean_kernel


class VisitLinks(NamedTuple):
    """How the stage at each visit follows from that at the subject's visit before."""

    matrices: Sequence[Floats]
    """[subtype][gap, from, to]: P(to | from)."""
    gap: Ints
    """[visit]: which matrix leads to it. Not read at a first visit."""


class StagePosterior:
    """The forward algorithm over some subjects, and what follows from it.

    Parameters
    ----------
    log_emission : array [subtype, visit, stage]
        log p(visit | subtype, stage), less `base`. It is overwritten.
    base : array [visit]
        The part of that which is the same for all subtypes and stages.
    fraction : array [subtype]
        P(subtype).
    initial : array [subtype, subject, stage]
        P(stage at the first visit | subtype).
    starts : array [subject + 1]
        Where each subject's visits start.
    links : VisitLinks, optional
        Needed if any subject has several visits.

    Attributes
    ----------
    subtype : array [subtype, visit]
        P(subtype | visits so far).
    log_so_far : array [visit]
        log p(visits so far).
    """

    def __init__(
        self,
        log_emission: Floats,
        base: Floats,
        fraction: Floats,
        initial: Floats,
        starts: Ints,
        links: VisitLinks | None = None,
    ) -> None:
        self._log_emission, self._initial, self._starts = log_emission, initial, starts
        self._is_linked = len(base) > len(starts) - 1
        self._links = links or VisitLinks([np.zeros((0, 0, 0))] * len(fraction), starts[:0])
        shift = np.empty(log_emission.shape[:2])
        _subtract_largest(log_emission.reshape(shift.size, -1), shift.ravel())
        self._within = np.empty_like(log_emission)  # P(stage | subtype, visits so far)
        self._predicted, scaled = np.empty_like(log_emission), np.empty_like(shift)
        for c, matrices in enumerate(self._links.matrices):
            forward_backward.forward(
                log_emission[c], np.exp(log_emission[c]), starts, initial[c],
                matrices, self._links.gap, self._predicted[c], self._within[c], scaled[c],
            )  # fmt: skip
        shift += base
        if self._is_linked:
            _accumulate_within_subjects(shift, starts)
        self.subtype, self.log_so_far = subtype_posterior(scaled + shift, fraction)

    @property
    def log_likelihood(self) -> Floats:
        """[subject]: log p(all visits)."""
        return self.log_so_far[self._starts[1:] - 1]

    @cached_property
    def filtered(self) -> Floats:
        """[subtype, visit, stage]: P(subtype, stage | visits so far)."""
        return self._within * self.subtype[:, :, None]

    @property
    def smoothed(self) -> Floats:
        """[subtype, visit, stage]: P(subtype, stage | all the subject's visits)."""
        return self._backward[0] if self._is_linked else self.filtered

    @cached_property
    def at_entry(self) -> Floats:
        """[subtype, subject, stage]: `smoothed`, at the first visit."""
        return self.smoothed[:, self._starts[:-1]] if self._is_linked else self.filtered

    @property
    def link_gradient(self) -> list[Floats]:
        """[subtype][gap, from, to]: d log-likelihood / d `VisitLinks.matrices`."""
        return self._backward[1]

    def viterbi(self) -> Ints:
        """[subtype, visit]: the most probable path of stages within each subtype."""
        with np.errstate(divide="ignore"):
            logs = np.log(self._initial), [np.log(each) for each in self._links.matrices]
        return np.array(
            [
                forward_backward.viterbi(emission, self._starts, initial, matrices, self._links.gap)
                for emission, initial, matrices in zip(self._log_emission, *logs, strict=True)
            ]
        )

    @cached_property
    def _backward(self) -> tuple[Floats, list[Floats]]:
        smoothed, ratio = np.empty_like(self._within), np.empty(self._within.shape[2])
        gradient = [np.zeros_like(matrices) for matrices in self._links.matrices]
        membership = np.ascontiguousarray(self.subtype[:, self._starts[1:] - 1])
        for c, matrices in enumerate(self._links.matrices):
            forward_backward.backward(
                self._within[c], self._predicted[c], self._starts, membership[c],
                matrices, self._links.gap, smoothed[c], gradient[c], ratio,
            )  # fmt: skip
        return smoothed, gradient


def subtype_posterior(log_within: Floats, fraction: Floats) -> tuple[Floats, Floats]:
    """P(subtype | data) and log p(data), from log_within[subtype, visit], log p(data | subtype)."""
    joint = log_within + np.log(fraction)[:, None]
    top = joint.max(axis=0)
    odds = np.exp(joint - top)
    return odds / odds.sum(axis=0), top + np.log(odds.sum(axis=0))


@lean_kernel
def _subtract_largest(rows: Floats, largest: Floats) -> None:
    for v in range(len(largest)):
        top = -np.inf
        for k in range(rows.shape[1]):
            top = max(top, rows[v, k])
        for k in range(rows.shape[1]):
            rows[v, k] -= top
        largest[v] = top


@lean_kernel
def _accumulate_within_subjects(values: Floats, starts: Ints) -> None:
    """Cumulative sums of values[:, visit]; no subject's rounding touches another's."""
    for row in values:
        for subject in range(len(starts) - 1):
            for v in range(starts[subject] + 1, starts[subject + 1]):
                row[v] += row[v - 1]
