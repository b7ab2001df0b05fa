"""Covariate effects and z-score scales, estimated on the controls."""

from dataclasses import replace

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.checks.fences import within_fences
from dpmstat.data.cohort import Marker
from dpmstat.data.disclosure import usual_range
from dpmstat.data.prepare.readings import Reading
from dpmstat.data.wording import listing
from dpmstat.errors import DataError

MIN_CONTROLS = 3
"""Beyond one for each covariate column."""
_TOLERANCE = 1e-8


def require_controls(name: str, n_found: int, n_covariates: int = 0) -> None:
    if n_found < MIN_CONTROLS + n_covariates:
        what = " and its covariates" if n_covariates else ""
        raise DataError(
            f"Too few controls for marker {name!r}: {n_found} have it{what} measured at their "
            f"first visit, and at least {MIN_CONTROLS + n_covariates} are needed. A control has a "
            "control label at every labelled visit. Add labels to control=, or drop covariates or "
            "the marker."
        )


def _standardised(predictors: Floats) -> tuple[Floats, Floats, Floats]:
    """Without the intercept: centred columns of unit length (or zero), their centres and scales."""
    x = predictors[:, 1:]
    centre = x.mean(axis=0)
    length = np.linalg.norm(x - centre, axis=0)
    scale = np.where(np.ptp(x, axis=0) > 0, length, np.inf)
    return (x - centre) / scale, centre, scale


def regress(values: Floats, predictors: Floats) -> tuple[float, ...]:
    """Coefficients of the covariates' effect, which averages zero over these visits.

    A column that does not vary here, such as a level that a resample lost, has no effect.
    """
    x, centre, scale = _standardised(predictors)
    slopes = np.linalg.lstsq(x, values - values.mean(), rcond=_TOLERANCE)[0] / scale
    return (float(-centre @ slopes), *map(float, slopes))


def typical_controls(values: Floats, predictors: Floats) -> Bools:
    """[control]: False for those whose residual lies far from the other controls'.

    Such a value may be ordinary among patients, and so is kept for staging. But it would set the
    controls' SD and slopes by itself. A positive marker's must be far on the log scale too.
    """

    def within(y: Floats) -> Bools:
        return within_fences(y - predictors @ np.array(regress(y, predictors)))

    typical = within(values)
    if typical.all() or values.min() < 0:
        return typical
    return typical | within(np.log(values + values.mean() / 100))


def redundant(predictors: Floats) -> list[int]:
    """The columns, after the intercept, that those before them determine."""
    x = _standardised(predictors)[0]
    found = []
    for index in range(x.shape[1]):
        length = np.linalg.norm(x[:, index])
        if length < 1e3 * _TOLERANCE:
            found.append(index + 1)
        else:
            unit = x[:, index] / length
            x[:, index + 1 :] -= np.outer(unit, unit @ x[:, index + 1 :])
    return found


def check_collinearity(predictors: Floats, names: tuple[str, ...]) -> None:
    complete = predictors[~np.isnan(predictors).any(axis=1)]
    if not len(complete):
        raise DataError(
            f"No row has all of the covariates {listing(names[1:])}; drop the emptiest."
        )
    for index in redundant(complete)[:1]:
        if np.ptp(complete[:, index]) == 0:
            raise DataError(f"Covariate {names[index]} is constant; remove it from the formula.")
        earlier = complete[:, :index]
        weight = np.abs(regress(complete[:, index], earlier)) * earlier.std(axis=0)
        partners = [names[i] for i in np.flatnonzero(weight > 1e-4 * weight.max())]
        raise DataError(
            f"The covariates are collinear: {names[index]} is determined by {listing(partners)}. "
            "Remove one of them from the formula."
        )


def check_estimable(name: str, names: tuple[str, ...], controls: Floats, everyone: Floats) -> None:
    """From their predictors, refuse an effect that some visits need and controls cannot show."""
    require_controls(name, len(controls), len(names) - 1)
    lost = set(redundant(controls))
    if lost and (lost := lost - set(redundant(everyone))):
        raise DataError(
            f"Marker {name!r} cannot be adjusted for {listing(names[i] for i in sorted(lost))}: "
            "among its controls that is constant or collinear with other covariates, as when a "
            "level has no controls. Merge rare levels, or remove the covariate."
        )


def standardise(marker: Marker, reading: Reading, controls: Floats) -> Marker:
    """Take the mean and SD that the formula leaves open from the controls' values."""
    if not (reading.learns_mean or reading.learns_sd):
        return marker
    require_controls(marker.name, len(controls))
    if reading.learns_sd and np.ptp(controls) == 0:
        raise DataError(
            f"Every control has the same {marker.name!r}, so it has no z-score. "
            "Give sd=, or read it with ordinal() or kde()."
        )
    return replace(
        marker,
        mean=float(controls.mean()) if reading.learns_mean else marker.mean,
        sd=float(controls.std(ddof=1)) if reading.learns_sd else marker.sd,
    )


def settle_thresholds(marker: Marker, values: Floats) -> Marker:
    """Whole z-scores up to the 95% quantile, at most three; `max` at the rounded 99% quantile."""
    if marker.mean is None or marker.sd is None:
        return marker
    z = marker.sign * (values[~np.isnan(values)] - marker.mean) / marker.sd
    high, highest = np.quantile(z, [0.95, 0.99]).round(9)
    ceiling = marker.max or np.inf
    at = marker.at or tuple(t for t in (1.0, 2.0, 3.0) if t <= max(high, 1) and t < ceiling)
    at = at or (ceiling / 2,)
    return replace(
        marker, at=at, max=marker.max or float(max(np.rint(highest), np.floor(at[-1]) + 1))
    )


def blurred_end(raw: Floats, adjusted: Floats, subject: Ints) -> tuple[float, float] | None:
    """The adjusted range of a floor or ceiling that holds most values, if it is under half an SD.

    Within it the values differ by their covariates alone. Its ends are rounded outward.
    """
    seen = ~np.isnan(adjusted)
    middle, sd = np.median(raw[seen]), adjusted[seen].std()
    is_at_end = seen & (raw == middle)
    if middle not in (raw[seen].min(), raw[seen].max()) or not is_at_end.any() or not sd:
        return None
    ends = np.array(usual_range(adjusted[is_at_end], subject[is_at_end]))
    step = sd / 256
    low, high = middle + step * (np.floor((ends - middle) / step) + np.arange(2))
    return (float(low), float(high)) if high - low < sd / 2 else None
