"""Each group's own order, with the markers that were fitted to everyone. No test reads these."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import rankdata
from sklearn.base import clone

from dpmstat.arrays import Bools, Floats
from dpmstat.curves.likelihood import score
from dpmstat.curves.parameters import WAVES, CurveParameters
from dpmstat.curves.shapes import SHAPES
from dpmstat.curves.visits import CurveVisits, Lattice
from dpmstat.data.cohort import Cohort
from dpmstat.errors import DataError
from dpmstat.groups.grouping import FEWEST_SUBJECTS
from dpmstat.models.base import Model
from dpmstat.models.event_base import EventModel
from dpmstat.results.curves import CurveFit

_COLUMNS = [f"{name}{end}" for name in ("position", "time") for end in ("", "_lower", "_upper")]
_AXIS = np.linspace(-1, 3, 2001)
"""Where curves are tabulated, to be moved along."""
_MOVE_SD = 0.2
"""Of the Gaussian prior on a curve's move along the axis. Other changes have an SD of 1."""


def own_course(model: Model, cohort: Cohort, members: Bools) -> pd.DataFrame:
    """A row for each `subtype` and `event` of a fitted model, with its place among the members.

    That is its `position` and, in a model with time, its `time`; each with a 95% interval where
    there is one. All are missing where the members cannot tell.
    """
    fit, own = model._result, cohort.select(members)
    pooled = fit.event_table()
    if isinstance(model, EventModel):
        found = _event_orders(model, own)
    else:
        assert isinstance(fit, CurveFit)
        found = _curve_orders(fit, own)
    table = pooled[["subtype", "event"]].merge(found, how="left")
    table = table.reindex(columns=["subtype", "event", *pooled.columns.intersection(_COLUMNS)])
    names = fit.marker_table()["marker"][~np.asarray(own.observed.any(axis=1))]
    table.loc[pooled["marker"].isin(names), table.columns[2:]] = np.nan
    return table.astype(
        {name: "Int64" if "position" in name else float for name in table.columns[2:]}
    )


def _event_orders(model: EventModel, cohort: Cohort) -> pd.DataFrame:
    """Each subtype's order is refitted to the controls and the subjects most likely in it."""
    twin = clone(model).set_params(markers=model.markers_, order=None)
    if "n_subtypes" in twin.get_params(deep=False):
        twin.set_params(n_subtypes=1)
    visits = model._fitted_visits(cohort)
    staged = model._staged(visits, None, retrospective=True)
    probability = np.hstack([part.probability.sum(axis=2) for part in staged])
    likeliest = probability[:, visits.starts[:-1]].argmax(axis=0)
    is_control = np.logical_or.reduceat(visits.is_control, visits.starts[:-1])
    tables = [model.events_.iloc[:0]]
    for subtype in range(len(probability)):
        assigned = (likeliest == subtype) & ~is_control
        if assigned.sum() >= FEWEST_SUBJECTS:
            with suppress(DataError):  # such as a group without follow-up, in a timeline
                own = twin._fit(model._result.design, cohort.select(assigned | is_control))
                tables.append(own.event_table().assign(subtype=subtype + 1))
    return pd.concat(tables[1:] or tables)


def _curve_orders(fit: CurveFit, cohort: Cohort) -> pd.DataFrame:
    """Each curve keeps its shape, and is moved in time. Times are at the group's own pace."""
    at, scales = fit.parameters, fit.scales
    move, speed = _moves(fit, scales.visits(cohort))
    fastest = scales.axis(at, fit.description.fastest.value) + move
    time = scales.disease_time(at, fastest) * at.speed / speed
    index = pd.MultiIndex.from_product([fit.subtypes, fit.names], names=["subtype", "event"])
    columns = {"position": rankdata(time, "ordinal", axis=1).ravel(), "time": time.ravel()}
    return pd.DataFrame(columns, index).reset_index()


def _moves(fit: CurveFit, visits: CurveVisits) -> tuple[Floats, float]:
    """[subtype, marker]: how much later each curve lies for these visits; and their speed.

    Both are at the posterior mode, with the subtypes' fractions and the entries free too.
    """
    at = fit.parameters
    lattice = Lattice(0, 2 if at.shifted else 1, len(at.entries))
    tables = at.tables(SHAPES[at.shape](lattice.nodes))
    curves = SHAPES[at.shape](_AXIS).values(at.coefficients).reshape(-1, len(_AXIS))
    slopes = np.asarray(np.gradient(curves, _AXIS, axis=1))
    waves = WAVES[: len(at.waves), : len(at.entries)]
    ends = np.cumsum([len(curves), at.n_subtypes, len(waves)])

    def unpacked(vector: Floats) -> tuple[Floats, CurveParameters]:
        """The vector is in SDs of the priors."""
        move, logits, tilt, pace = np.split(vector, ends)
        move = _MOVE_SD * move.reshape(at.n_subtypes, -1)
        changed = replace(at, logits=at.logits + logits, waves=at.waves + tilt, pace=at.pace + pace)
        return np.where(at.split, move, move[0]), changed

    def moved(table: Floats, move: Floats) -> Floats:
        pairs = zip(move.ravel(), table, strict=True)
        rows = [np.interp(lattice.nodes - by, _AXIS, row) for by, row in pairs]
        return np.reshape(rows, tables.curves.shape)

    def cost(vector: Floats) -> tuple[float, Floats]:
        move, now = unpacked(vector)
        log_prior = now.log_fractions[:, None] + now.log_entry
        cells = lattice.locate(visits.time, now.speed)
        found = score(
            visits, cells, tables._replace(curves=moved(curves, move), log_prior=log_prior)
        )
        surplus = found.log_prior - visits.n_subjects * np.exp(log_prior)
        gradient = [
            -_MOVE_SD * (found.curves * moved(slopes, move)).sum(axis=2).ravel(),
            surplus.sum(axis=1),
            waves @ surplus.sum(axis=0),
            np.full(len(at.pace), found.speed * now.speed * (1 - now.speed)),
        ]
        return float(vector @ vector) / 2 - found.value, vector - np.concatenate(gradient)

    start = np.zeros(ends[-1] + len(at.pace))
    move, best = unpacked(minimize(cost, start, jac=True, method="L-BFGS-B").x)
    return move, best.speed
