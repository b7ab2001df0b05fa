"""From a cohort to its features and a first model, for each method.

The first model is cross-sectional and has one arbitrary order. The search keeps its markers and
priors, and supplies the orders.
"""

from dataclasses import replace

import numpy as np

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.events.model.emissions import Emissions
from dpmstat.events.model.features import Features, features_of
from dpmstat.events.model.layout import EventLayout, layout_of
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.model.stage_prior import CrossSectionalStagePrior, UniformStagePrior
from dpmstat.events.sampler.anchor import anchor_of
from dpmstat.events.sampler.joint_markers import JointMarkers
from dpmstat.markers.classic import stated_model
from dpmstat.markers.first_guess import first_mixture
from dpmstat.markers.marker_models import MarkerModel

OTHERS, CONTROLS = range(2)


def groups(cohort: Cohort) -> Ints:
    """[subject]: under the joint method, controls have stage weights of their own."""
    group = np.full(cohort.n_subjects, OTHERS)
    group[cohort.subject_of[cohort.is_control]] = CONTROLS
    return group


def without_controls(cohort: Cohort) -> Cohort:
    """The subjects who are not controls."""
    return cohort.select(groups(cohort) != CONTROLS)


def classic(
    layout: EventLayout, models: tuple[MarkerModel, ...], cohort: Cohort, priors: EventPriors
) -> tuple[Features, Parameters]:
    """Markers are fitted already, and all subjects are one group with equal stage weights."""
    position, concentration = _any_order(layout), np.full((1, 3), priors.stage_count)
    stage_prior = UniformStagePrior.before_data(position, concentration, priors)
    features = features_of(layout, models, cohort.values, cohort.starts, cohort.time)
    return features, Parameters(Emissions(layout, position), stage_prior)


def joint(
    markers: tuple[Marker, ...],
    reused: tuple[MarkerModel, ...] | None,
    cohort: Cohort,
    fit_controls: bool,
    priors: EventPriors,
) -> tuple[JointMarkers, Features, Parameters]:
    """Markers are learned, unless the formula states them or they are `reused`. The features are
    those of the first guesses."""
    if not fit_controls:
        cohort = _controls_for_markers_only(markers, cohort)
    learned = tuple(reused is None and marker.is_learned for marker in markers)
    models = reused or tuple(
        _first_guess(marker, values, seen, cohort, priors)
        for marker, values, seen in zip(markers, cohort.values, cohort.observed, strict=True)
    )
    layout, group = layout_of(markers), groups(cohort)
    features = features_of(layout, models, cohort.values, cohort.starts, cohort.time)
    position, concentration = _any_order(layout), _concentration(group, fit_controls, priors)
    stage_prior = CrossSectionalStagePrior.before_data(position, concentration, priors)
    return (
        JointMarkers(markers, models, learned, cohort, anchor_of(markers, cohort, priors)),
        replace(features, group=group),
        Parameters(Emissions(layout, position), stage_prior),
    )


def _first_guess(
    marker: Marker, values: Floats, seen: Bools, cohort: Cohort, priors: EventPriors
) -> MarkerModel:
    if marker.kind == "ordinal" or not marker.is_learned:
        return stated_model(marker, priors.markers)
    is_control = (groups(cohort) == CONTROLS)[cohort.subject_of]
    return first_mixture(
        marker, values[seen], cohort.subject_of[seen], is_control[seen], cohort.is_case[seen],
        priors.markers,
    )  # fmt: skip


def _any_order(layout: EventLayout) -> Ints:
    return np.arange(1, layout.n_events + 1)[None]


def _concentration(group: Ints, fit_controls: bool, priors: EventPriors) -> Floats:
    """[group, (first, each inner, last stage)]: the Dirichlet counts of the stage weights."""
    each_control = priors.healthy_count if fit_controls else priors.pinned_healthy_count
    healthy = priors.stage_count + each_control * np.count_nonzero(group == CONTROLS)
    counts = np.full((2, 3), priors.stage_count)
    counts[CONTROLS] = healthy, priors.early_case_count, priors.early_case_count
    return counts[: group.max() + 1]


def _controls_for_markers_only(markers: tuple[Marker, ...], cohort: Cohort) -> Cohort:
    """Leave each control one visit, and only the markers that are learned."""
    is_other = (groups(cohort) != CONTROLS)[cohort.subject_of]
    cohort = cohort.select_visits(cohort.is_control | is_other)
    values = tuple(
        column if marker.is_learned else np.where(cohort.is_control, np.nan, column.T).T
        for marker, column in zip(markers, cohort.values, strict=True)
    )
    return replace(cohort, values=values)
