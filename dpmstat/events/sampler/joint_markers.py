"""The markers of a joint fit: from their models and values to a chain's arrays, and back."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort, Marker, is_observed
from dpmstat.events.kernels.packing import PackedFeatures, in_lanes
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.sampler import state
from dpmstat.events.sampler.anchor import Anchor
from dpmstat.events.sampler.state import Cells, Margins
from dpmstat.jit import lanes
from dpmstat.markers.marker_models import Given, MarkerModel, Ordinal, WarpedMixture, ZScore
from dpmstat.markers.normal_scores import normal_scores

_MOST_FILLED, _WIDE = 0.15, 0.6
"""A learned marker is read as points unless more than the first share of its values are in coarse
pieces that span more than the second, on the warped scale. Either way the target is the same."""
_LEAST_HEIGHT = -400.0


class MarginValues(NamedTuple):
    """The parameters among the fields of `Margins`."""

    knots: Floats
    mean: Floats
    sd: Floats
    stray: Floats


@dataclass(frozen=True, eq=False)
class JointMarkers:
    """The markers of a joint fit, and the visits that it reads.

    `models` holds each marker's given model or, for those that are `learned`, a first guess.
    """

    markers: tuple[Marker, ...]
    models: tuple[MarkerModel, ...]
    learned: tuple[bool, ...]
    cohort: Cohort
    anchor: Anchor | None = None

    @property
    def first_row(self) -> Ints:
        """[marker + 1], as in `Cells`."""
        rows = {Given: 0, ZScore: 1}
        each = zip(self.markers, self.models, strict=True)
        return np.cumsum([0, *(rows.get(type(model), m.n_events + 1) for m, model in each)])

    def arrays(self, packed: PackedFeatures, priors: EventPriors) -> tuple[Cells, Margins]:
        """The learned markers' cells are left for `margins.write_scores`."""
        first_row, visits, starts = self.first_row, packed.visits, packed.blocks.starts
        margins = self._margins(visits, priors)
        seen = np.pad(self.cohort.observed & (np.diff(first_row) > 0)[:, None], ((0, 0), (0, 1)))
        scores = np.zeros((3, first_row[-1], seen.shape[1]), np.float32)
        reading = np.full(len(seen), state.NO_SCORES)
        for m in np.flatnonzero(np.diff(first_row)):
            rise = np.diff(margins.knots[m], prepend=-np.inf)
            rise[margins.n_knots[m]] = np.inf
            coarse = margins.share[m] @ (margins.is_coarse[m] & (rise > _WIDE)) > _MOST_FILLED
            if not self.learned[m]:
                held = _held_cells(self.models[m], self.cohort.values[m][seen[m, :-1]])
                scores[:, first_row[m] : first_row[m + 1], seen[m]] = held
                coarse = margins.is_coarse[m, 0] = (held[0] < held[1]).any()
            reading[m] = state.COARSE if coarse else state.POINT
        low, high, height = (in_lanes(each[:, visits]) for each in scores)
        block_of = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        cells = Cells(
            reading,
            first_row,
            block_of,
            in_lanes(seen[:, visits].astype(np.float32)),
            low,
            high,
            in_lanes(low),
            height,
        )
        return cells, margins

    def _margins(self, visits: Ints, priors: EventPriors) -> Margins:
        first_row, n_markers = self.first_row, len(self.markers)
        knots = {m: _first_knots(self.models[m]) for m in np.flatnonzero(self.learned).tolist()}
        shape = n_markers, max(map(len, knots.values()), default=0) + 1
        place = np.zeros((n_markers, self.cohort.n_visits + 1))
        piece = np.zeros(place.shape, np.uint8)
        out = Margins(
            family=np.full(n_markers, state.HELD),
            piece=piece,
            place=place,
            n_knots=np.zeros(n_markers, np.int64),
            is_coarse=np.zeros(shape, bool),
            share=np.zeros(shape),
            width=np.ones(shape),
            log_slope=np.zeros(shape),
            bend=np.zeros(n_markers),
            knots=np.zeros(shape),
            mean=np.zeros(first_row[-1]),
            sd=np.full(first_row[-1], priors.markers.reading_sd),
            stray=np.zeros(n_markers),
            drifts=np.zeros(first_row[-1], bool),
            is_stated=np.zeros(first_row[-1], bool),
            priors=priors.markers,
        )
        for m, own in knots.items():
            marker, model, rows = self.markers[m], self.models[m], slice(*first_row[m : m + 2])
            seen = np.flatnonzero(is_observed(self.cohort.values[m]))
            values, n = self.cohort.values[m][seen], len(own)
            out.n_knots[m], out.knots[m, :n] = n, own
            if isinstance(model, WarpedMixture):
                warp = model.warp
                out.family[m], out.is_coarse[m, : n + 1] = state.WARPED, warp.is_coarse
                out.mean[rows], out.sd[rows] = model.parts.T
                out.is_stated[rows] = bool(marker.normal), bool(marker.abnormal)
                out.width[m, 1:n] = np.diff(warp.knots)
                bends = n > 2 and marker.kind != "gmm" and not out.is_stated[rows].any()
                out.bend[m] = priors.markers.least_bend * bends
                piece[m, seen] = at = warp.piece(values)
                inside = np.interp(warp.place(values), warp.knots, np.arange(1, n + 1)) - at
                place[m, seen] = np.where(at == 0, -0.25, np.where(at == n, 0.25, inside))
            else:
                out.family[m], out.is_coarse[m, : n + 1] = state.ORDINAL, True
                out.mean[rows] = np.arange(n + 1)
                piece[m, seen], out.stray[m] = values, priors.markers.stray_reading * (n > 1)
            out.share[m] = np.bincount(piece[m, seen], minlength=shape[1]) / max(len(seen), 1)
        pieces = np.ascontiguousarray(piece[:, visits]).reshape(-1, lanes.WIDTH)
        return out._replace(piece=pieces, place=in_lanes(place[:, visits]))

    def models_at(self, values: MarginValues, abnormal: Floats) -> tuple[MarkerModel, ...]:
        """Every marker's model. abnormal[marker] is the share of visits past its first event."""
        models, first_row = list(self.models), self.first_row
        for m in np.flatnonzero(self.learned).tolist():
            model, rows = models[m], slice(*first_row[m : m + 2])
            mean, sd = values.mean[rows], values.sd[rows]
            if isinstance(model, WarpedMixture):
                warp = replace(model.warp, warped=values.knots[m, : len(model.warp.knots)].copy())
                models[m] = WarpedMixture(warp, np.column_stack([mean, sd]), float(abnormal[m]))
            else:
                cuts = (np.r_[-np.inf, _first_knots(model), np.inf] - mean[:, None]) / sd[:, None]
                below, above = np.diff(ndtr(cuts)), -np.diff(ndtr(-cuts))
                rounded, stray = np.where(cuts[:, 1:] > 0, above, below), values.stray[m]
                models[m] = Ordinal(np.maximum((1 - stray) * rounded + stray / len(mean), 1e-300))
        return tuple(models)


def _first_knots(model: MarkerModel) -> Floats:
    if isinstance(model, WarpedMixture):
        return model.warp.warped
    assert isinstance(model, Ordinal)
    return np.arange(len(model.probability) - 1) + 0.5


def _held_cells(model: MarkerModel, values: Floats) -> Floats:
    """[(low, high, height), level, value]"""
    scores = normal_scores(model, values)
    assert scores is not None
    if isinstance(model, ZScore):
        return np.array([*scores, np.zeros_like(scores.low)])
    low, high = np.clip(scores, -state.UNBOUNDED, state.UNBOUNDED)
    log_likelihood = model.log_likelihood(values)
    is_possible = log_likelihood > _LEAST_HEIGHT + log_likelihood.max(axis=0)
    low, high = low * is_possible, high * is_possible
    height = np.where(is_possible, log_likelihood + low**2 / 2, -np.inf)
    if not isinstance(model, Ordinal):
        height -= height.max(axis=0)
    return np.array([low, high, np.maximum(height, _LEAST_HEIGHT)])
