"""The result of an event model, and its tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from dpmstat.arrays import Floats, Ints
from dpmstat.data.cohort import Cohort, Roles
from dpmstat.data.limits import LEAST_CELL
from dpmstat.events.estimate.order_summaries import interval
from dpmstat.events.estimate.timeline import Timeline
from dpmstat.events.model.layout import EventLayout, layout_of, stage_levels, z_means
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.model.transitions import event_times
from dpmstat.events.predict import staging
from dpmstat.markers.histogram import Histogram
from dpmstat.markers.marker_models import MarkerModel
from dpmstat.markers.misreading import misreading
from dpmstat.markers.residuals import Residuals
from dpmstat.results.base import Fit
from dpmstat.results.meanings import event_meanings
from dpmstat.serialise.tags import stored_as


def case_control_auc(labels: tuple[str, ...], counts: Ints, roles: Roles) -> float | None:
    """From counts[label, subtype, stage], the chance that a case's stage is above a control's,
    equal stages counting half. None for under LEAST_CELL of either."""
    controls, cases = (
        counts[np.isin(labels, group)].sum(axis=(0, 1)) for group in (roles.control, roles.case)
    )
    if min(controls.sum(), cases.sum()) < LEAST_CELL:
        return None
    return float(cases @ (np.cumsum(controls) - controls / 2) / controls.sum() / cases.sum())


@stored_as("Draws")
@dataclass(frozen=True, kw_only=True, eq=False)
class Draws:
    """A few draws of the sampler, over which subtype and stage are averaged."""

    position: Ints
    """[draw, subtype, event]"""
    fractions: Floats
    """[draw, subtype]"""
    weights: Floats
    """[draw, subtype, stage]"""


@stored_as("EventFit")
@dataclass(frozen=True, kw_only=True, eq=False)
class EventFit(Fit):
    family = "events"

    marker_models: tuple[MarkerModel, ...]
    """[marker]: the fitted likelihoods."""
    noise: Noise | None = None
    """None where markers and visits are independent given the stages."""
    position: Ints
    """[subtype, event], from 1; simultaneous events share one."""
    weights: Floats
    """[subtype, stage]: pooled over the training cohort; 0 beyond the last stage."""
    rounds_stage: bool
    """Whether `stage` is the one nearest the expected stage, not the most probable."""
    influence: Floats | None = None
    """[marker]: only from a file of format 1, whose predictions multiply log-ratios by it."""
    uncertainty: Literal["sampler", "bootstrap", "fixed", "none"]
    """Where the two arrays below come from. With "none" they only restate the order."""
    position_probability: Floats
    """[subtype, event, position - 1]"""
    tie_probability: Floats
    """[subtype, event, other event]"""
    trace: Floats
    """[chain, point]: the sampler's log-likelihood, less its highest; empty without sampling."""
    draws: Draws | None
    timeline: Timeline | None
    signal: Floats
    """[marker]: see `events.estimate.signal`."""
    signal_needed: float
    histograms: tuple[Histogram | None, ...]
    """[marker]: of the training values; None for likelihood terms, and for too few subjects."""
    labels: tuple[str, ...]
    """The diagnoses met in training; "" stands for none, and "other" for the rare ones."""
    stage_counts: Ints
    """[label, subtype, stage]: training subjects at their first visit, with small cells pooled.
    Subtype 0 is "none"."""
    auc: float | None = None
    """Of the stage, for cases against controls in training, from the counts before pooling."""
    serial_log_likelihood: float | None
    """Where ties were allowed: of the best fit without them."""
    submodels: tuple["EventFit", ...] = ()
    priors: EventPriors = field(default_factory=EventPriors)
    """The constants that it was fitted with."""

    @property
    def layout(self) -> EventLayout:
        return layout_of(self.design.markers)

    @property
    def events(self) -> list[str]:
        return [event for marker in self.design.markers for event in marker.events]

    @property
    def parameters(self) -> Parameters:
        sojourn = None if self.timeline is None else self.timeline.sojourn
        return Parameters.given(self.layout, self.position, self.fractions, self.weights, sojourn)

    @property
    def drawn_parameters(self) -> list[Parameters]:
        if self.draws is None:
            return []
        each = zip(self.draws.position, self.draws.fractions, self.draws.weights, strict=True)
        layout = self.layout
        return [Parameters.given(layout, *draw) for draw in each]

    def residuals(self, cohort: Cohort) -> Iterator[Residuals]:
        parts = staging.stage(
            self.marker_models, self.parameters, cohort, noise=self.noise, with_residuals=True
        )
        return (part.residuals for part in parts if part.residuals)

    def _in_order(self) -> tuple[Ints, Ints]:
        """The subtype and event of each row of the event table."""
        event = np.argsort(self.position, axis=1, kind="stable")
        return np.indices(event.shape)[0].ravel(), event.ravel()

    def event_table(self) -> pd.DataFrame:
        cells = subtype, event = self._in_order()
        names = np.array([marker.name for marker in self.design.markers], object)
        position = self.position[cells]
        lower, upper = np.array(list(map(interval, self.position_probability[cells], position))).T
        unknown = np.full(len(event), self.uncertainty == "none")
        columns = {
            "subtype": subtype + 1,
            "event": np.array(self.events, object)[event],
            "marker": names[self.layout.marker[event]],
            "position": position,
            "position_lower": pd.arrays.IntegerArray(lower, unknown),
            "position_upper": pd.arrays.IntegerArray(upper, unknown),
        }
        table = pd.DataFrame(columns | self._timing(subtype, event))
        return table.assign(meaning=table["event"].map(event_meanings(self.design)))

    def _timing(self, subtype: Ints, event: Ints) -> dict[str, np.ndarray]:
        if self.timeline is None:
            return {}
        line, before = self.timeline, (subtype, self.position[subtype, event] - 1)
        return {
            "time": event_times(line.sojourn, self.position)[subtype, event],
            "time_lower": line.time_lower[subtype, event],
            "time_upper": line.time_upper[subtype, event],
            "sojourn": line.sojourn[before],
            "sojourn_lower": line.sojourn_lower[before],
            "sojourn_upper": line.sojourn_upper[before],
            "informed": line.informed[before],
        }

    def position_table(self) -> pd.DataFrame:
        return self._long(self.position_probability, "position", np.arange(1, len(self.events) + 1))

    def tie_table(self) -> pd.DataFrame:
        return self._long(self.tie_probability, "other", np.array(self.events, object))

    def _long(self, probability: Floats, name: str, labels: np.ndarray) -> pd.DataFrame:
        subtype, event = self._in_order()
        columns = {
            "subtype": np.repeat(subtype + 1, len(labels)),
            "event": np.repeat(np.array(self.events, object)[event], len(labels)),
            name: np.tile(labels, len(event)),
            "probability": probability[subtype, event].ravel(),
        }
        return pd.DataFrame(columns)

    def marker_table(self) -> pd.DataFrame:
        markers = self.design.markers
        columns = {
            "marker": [marker.name for marker in markers],
            "kind": [model.kind for model in self.marker_models],
            "worse": ["higher" if marker.sign > 0 else "lower" for marker in markers],
            "observed": self.design.account.observed,
            "separation": [model.separation for model in self.marker_models],
            "misreading": [misreading(model) for model in self.marker_models],
            "shared": 0.0 if self.noise is None else self.noise.predictable_share,
            "lasting": 0.0 if self.noise is None else self.noise.lasting_share,
        }
        if self.timeline is not None:
            columns["drift"] = 0.0 if self.noise is None else self.noise.drift
        informative = ~(self.signal < self.signal_needed)
        return pd.DataFrame(columns).assign(signal=self.signal, informative=informative)

    def correlation_table(self) -> pd.DataFrame:
        """A row for each two markers, both ways round, and for each with itself."""
        names = np.array([marker.name for marker in self.design.markers], object)
        correlation = np.eye(len(names)) if self.noise is None else self.noise.correlation
        columns = {
            "marker": np.repeat(names, len(names)),
            "other": np.tile(names, len(names)),
            "correlation": correlation.ravel(),
        }
        return pd.DataFrame(columns)

    def stage_table(self) -> pd.DataFrame:
        """A row for each subtype and stage, with its weight."""
        subtype, stage = np.nonzero(self.parameters.exists)
        return pd.DataFrame(
            {"subtype": subtype + 1, "stage": stage, "weight": self.weights[subtype, stage]}
        )

    def trajectory_table(self) -> pd.DataFrame:
        """Each marker's z-score or level at each stage, and that as a share of its last."""
        layout, tables = self.layout, []
        for subtype, position in enumerate(self.position, 1):
            levels, stages = stage_levels(layout, position), np.arange(position.max() + 1)
            for m, marker in enumerate(self.design.markers):
                value = (z_means(layout, position, m) if marker.at else levels[:, m])[stages]
                share = value / (marker.max or marker.n_events)
                tables.append(
                    pd.DataFrame(
                        {
                            "subtype": subtype,
                            "marker": marker.name,
                            "stage": stages,
                            "value": value.astype(float),
                            "share": share,
                        }
                    )
                )
        return pd.concat(tables, ignore_index=True)
