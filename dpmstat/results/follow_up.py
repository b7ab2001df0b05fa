"""What a timeline says of given subjects over time: their risk, their course, and its fit."""

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort
from dpmstat.data.disclosure import n_subjects, top_coded
from dpmstat.errors import DataError
from dpmstat.events.model.orders import happened
from dpmstat.events.predict import forecast, staging
from dpmstat.results.events import EventFit

_FORECAST_STEPS = 40
_DISTINCT_TIMES = 400
_PERIODS = 6
_BANDS = 12


def risk_table(fit: EventFit, cohort: Cohort, horizon: float | None = None) -> pd.DataFrame:
    """How many subjects, at their first visit, have each stage and each twentieth of risk."""
    horizon = _horizon(horizon, _duration(fit) / max(fit.position.max() - 1, 1) / 2)
    runs = []
    for part in staging.stage(
        fit.marker_models, fit.parameters, cohort.select_visits(cohort.is_first), noise=fit.noise
    ):
        stage = part.columns(fit.fractions, fit.rounds_stage, fit.priors)["stage"]
        risk = forecast.outlook(fit.parameters, part.probability, stage, horizon)["risk"]
        runs.append(np.column_stack([stage, risk])[part.known & ~np.isnan(risk)])
    stages, edges = np.arange(fit.position.max() + 1), np.linspace(0, 1, 21)
    stage, risk = np.concatenate(runs).T
    counts = np.histogram2d(stage, risk.clip(0, 1), (stages - 0.5, edges))[0]
    index = pd.MultiIndex.from_product(
        [stages[:-1], (edges[1:] + edges[:-1]) / 2], names=["stage", "risk"]
    )
    table = pd.DataFrame({"subjects": counts.ravel().astype(int)}, index).reset_index()
    return table.assign(horizon=horizon, unit=fit.design.time_unit)


def subject_table(
    fit: EventFit, cohort: Cohort, subject: object, horizon: float | None = None
) -> pd.DataFrame:
    """A row for each time and event: the probability that it has happened, and the stage then.

    `part` is "history" at the subject's visits, each judged from the visits so far, and "forecast"
    from the last visit on. `stage_lower` to `stage_upper` hold 95% of the probability.
    """
    own = cohort.select(cohort.find(subject))
    history = _probability(fit, own)
    ahead = np.linspace(0, _horizon(horizon, _duration(fit) / 2), _FORECAST_STEPS + 1)
    future = np.einsum("ck,ctkl->ctl", history[:, -1], _transitions(fit, ahead))
    probability, time = (
        np.concatenate([history, future], axis=1),
        np.r_[own.time, own.time[-1] + ahead],
    )
    parts = ["history"] * own.n_visits + ["forecast"] * len(ahead)
    times = pd.DataFrame({"part": parts, "time": time, **_spread(probability.sum(axis=0))})
    order = np.argsort(fit.position[history[:, -1].sum(axis=1).argmax()], kind="stable")
    done = (probability @ np.array([happened(p) for p in fit.position])).sum(axis=0)[:, order]
    table = times.merge(pd.DataFrame({"event": np.array(fit.events)[order]}), how="cross")
    return table.assign(probability=done.ravel().clip(0, 1), unit=fit.design.time_unit)


def _spread(probability: Floats) -> dict[str, Floats | Ints]:
    below = probability.cumsum(axis=1)
    return {
        "expected_stage": probability @ np.arange(probability.shape[1]),
        "stage_lower": (below < 0.025).sum(axis=1),
        "stage_upper": (below < 0.975).sum(axis=1),
    }


def occupancy_table(fit: EventFit, cohort: Cohort) -> pd.DataFrame:
    """The share of visits in each stage, by time since the subject's first visit.

    `observed` stages each visit from the visits so far; `expected` carries the first visit forward
    on the timeline alone. If the model holds they agree on average, and `lower` to `upper` is where
    95% of observed shares would fall.
    """
    first = cohort.starts[cohort.subject_of]
    elapsed, probability = cohort.time - cohort.time[first], _probability(fit, cohort)
    names, band = _bands(int(fit.position.max()) + 1, probability.shape[2])
    observed = probability.sum(axis=0) @ band
    expected = _carried(fit, probability[:, first], elapsed) @ band
    period, shown = _periods(elapsed), top_coded(elapsed, cohort.subject_of)
    tables = [
        _compare(observed[rows], expected[rows], cohort.subject_of[rows]).assign(
            stage=names, time=shown[rows].mean(), subjects=n_subjects(cohort.subject_of[rows])
        )
        for rows in (period == each for each in np.unique(period))
    ]
    columns = ["stage", "time", "visits", "subjects", "observed", "expected", "lower", "upper"]
    return pd.concat(tables, ignore_index=True)[columns].assign(unit=fit.design.time_unit)


def _periods(elapsed: Floats) -> Ints:
    """[visit]: 0 at the first visit; later ones fall in periods of about equal counts."""
    later = elapsed[elapsed > 0]
    edges = np.unique(np.quantile(later, np.arange(_PERIODS) / _PERIODS)) if len(later) else later
    return np.searchsorted(edges, elapsed, side="right")


def _compare(observed: Floats, expected: Floats, subject: Ints) -> pd.DataFrame:
    """A row for each band of stages. The margin treats subjects, not visits, as independent."""
    gaps = pd.DataFrame(observed - expected)
    totals = (gaps - gaps.mean()).groupby(subject).sum().to_numpy()
    margin, centre = 1.96 * np.sqrt((totals**2).sum(axis=0)) / len(subject), expected.mean(axis=0)
    limits = {"lower": (centre - margin).clip(0), "upper": (centre + margin).clip(0, 1)}
    return pd.DataFrame(
        {"visits": len(subject), "observed": observed.mean(axis=0), "expected": centre, **limits}
    )


def _bands(n_stages: int, n_columns: int) -> tuple[list[str], Floats]:
    """Names of runs of stages, few enough to look at, and [stage, band]: 1 for its members."""
    runs = np.array_split(np.arange(n_stages), min(n_stages, _BANDS))
    names = [f"{run[0]}" if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return names, np.array([np.isin(np.arange(n_columns), run) for run in runs], float).T


def _carried(fit: EventFit, start: Floats, elapsed: Floats) -> Floats:
    """[visit, stage]: `start` moved on by `elapsed`, rounded where it takes many values."""
    if len(np.unique(elapsed)) > _DISTINCT_TIMES:
        top = elapsed.max()
        elapsed = top * (np.rint(np.sqrt(elapsed / top) * _DISTINCT_TIMES) / _DISTINCT_TIMES) ** 2
    times, which = np.unique(elapsed, return_inverse=True)
    carried = np.empty(start.shape[1:])
    for step, matrices in enumerate(_transitions(fit, times).swapaxes(0, 1)):
        carried[which == step] = (start[:, which == step] @ matrices).sum(axis=0)
    return carried


def _probability(fit: EventFit, cohort: Cohort) -> Floats:
    """[subtype, visit, stage]: given the visits so far."""
    parts = staging.stage(fit.marker_models, fit.parameters, cohort, noise=fit.noise)
    return np.concatenate([part.probability for part in parts], axis=1)


def _transitions(fit: EventFit, times: Floats) -> Floats:
    """[subtype, time, from, to]"""
    return fit.parameters.required_transitions.matrices(times)


def _duration(fit: EventFit) -> float:
    """A typical time from the first event to the last; with one position, the wait for it."""
    events = fit.event_table()
    return float(events.groupby("subtype")["time"].max().median() or events["sojourn"].median())


def _horizon(given: float | None, natural: float) -> float:
    if given is None:
        round_numbers = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(natural))
        return float(round_numbers[np.abs(np.log(round_numbers / natural)).argmin()])
    if not isinstance(given, int | float | np.number) or not 0 < given < np.inf:
        raise DataError(f"horizon={given!r} is not valid: give a length of time above zero.")
    return float(given)
