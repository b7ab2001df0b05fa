"""The scores of a curve model: each subject's gradient, along a few changes of the curves."""

from collections.abc import Iterator

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.curves.likelihood import NOISE, OFFSET, Score, Tables, score
from dpmstat.curves.parameters import CurveParameters
from dpmstat.curves.shapes import SHAPES
from dpmstat.curves.visits import CurveVisits, Lattice
from dpmstat.data.cohort import Cohort
from dpmstat.groups.scores import SubjectScores, entry_weights, hat_basis
from dpmstat.results.curves import CurveFit

_NUDGE = 1e-3
"""Of the axis, for a curve's slope."""


def curve_scores(fit: CurveFit, cohort: Cohort, diagnosis: Ints) -> SubjectScores:
    """Each diagnosis[subject] gets its own distribution of disease times at entry."""
    at, visits = fit.parameters, fit.scales.visits(cohort)
    lattice = Lattice(0, 2 if at.shifted else 1, len(at.entries))
    tables = at.tables(SHAPES[at.shape](lattice.nodes))
    flat = np.ones((visits.n_subjects, *tables.log_prior.shape))
    likelihood = np.array(
        [each.log_prior for each in _gradients(at, lattice, tables, visits, flat)]
    )
    prior = entry_weights(likelihood, diagnosis)[diagnosis]

    changes, rows = _changes(at, lattice, tables.curves), []
    for each in _gradients(at, lattice, tables, visits, prior):
        rows.append((np.einsum("cmn,dcmn->dcm", each.curves, changes), each.log_prior, each.speed))
    along, posterior, speed = map(np.array, zip(*rows, strict=True))
    level, order, size, stretch = along.swapaxes(0, 1)
    for own in (order, size):  # a curve that subtypes share has its whole gradient in the first
        own[:, :, ~at.split] = own[:, :1, ~at.split]

    first = visits.starts[:-1]
    pace = speed if at.shifted else stretch.sum(axis=(1, 2))
    n_measured = np.add.reduceat(visits.measured, first, dtype=np.int64)
    return SubjectScores(
        order=order,
        size=size,
        level=level.sum(axis=1),
        entry=(posterior - prior) @ hat_basis(at.entries, len(at.entries)),
        severity=posterior.sum(axis=1) @ at.entries if at.shifted else visits.time[first],
        membership=posterior.sum(axis=2),
        marker=np.arange(len(at.split)),
        measured=np.logical_or.reduceat(cohort.observed.T, first),
        noise=np.diag(at.variances[:, [NOISE, OFFSET]].sum(axis=1)),
        progress=pace[:, None],
        pace=pace,
        followed=n_measured > at.shifted,
    )


def _changes(at: CurveParameters, lattice: Lattice, curves: Floats) -> Floats:
    """[(higher, earlier, larger, faster), subtype, marker, node]: how the curves would move."""
    before, after = (
        SHAPES[at.shape](lattice.nodes + nudge).values(at.coefficients)
        for nudge in (-_NUDGE, _NUDGE)
    )
    slope = (after - before) / (2 * _NUDGE)
    return np.array([np.ones_like(curves), slope, curves, slope * lattice.nodes])


def _gradients(
    at: CurveParameters, lattice: Lattice, tables: Tables, visits: CurveVisits, prior: Floats
) -> Iterator[Score]:
    """Each subject's, under prior[subject, subtype, entry]. Its `log_prior` is the posterior."""
    log_prior = np.log(np.maximum(prior, np.finfo(float).tiny))
    for subject, own in enumerate(log_prior):
        run = slice(*visits.starts[subject : subject + 2])
        time = visits.time[run]
        one = CurveVisits(visits.values[:, run].copy(), time, np.array([0, len(time)]))
        yield score(one, lattice.locate(time, at.speed), tables._replace(log_prior=own))
