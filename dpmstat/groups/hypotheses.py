"""The ways in which courses can differ, each tested apart from what groups are free to differ in.

Each score is replaced by its residual from a regression on the scores of the nuisances, which makes
it insensitive to them: Neyman's (1959) C(alpha) test.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from sklearn.covariance import LedoitWolf

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.limits import LEAST_CELL
from dpmstat.groups.permutation import (
    ScoreBlock,
    permuted_statistics,
    step_down,
    tail_shares,
    z_scores,
)
from dpmstat.groups.pooled import PooledCourse

ALPHA = 0.05
"""The level at which something is said to differ."""

_MOST_STEPS = 10
"""So many items are named one by one. Any others are tested together, given those."""
_SUBJECTS_PER_COLUMN = 8
"""A set of nuisances with more columns than this allows keeps its principal components."""
_FEWEST_CONTROLS = 10
_LEAST_FREEDOM = 10
"""The degrees of freedom that the nuisances must leave."""
_NEGLIGIBLE = 1e-3
"""A direction with under this share of the largest SD says nothing."""


class _Aspect(NamedTuple):
    """One way to differ. Its *items* are events, markers or subtypes."""

    scores: Floats
    """[subject, item]"""
    counts: Bools
    """[subject, item]: whether the subject has that score."""
    nuisances: list[Floats]
    """Each is [subject, any]."""
    against_controls: bool = False
    """Whether to take off what the groups' difference in level, among the controls, would add."""


@dataclass(frozen=True, eq=False)
class AspectTest:
    """The test of one aspect. An item that cannot be tested has NaN."""

    p_value: float
    """Of all its items together."""
    p_adjusted: float
    """That, adjusted for the other aspects."""
    item_p_value: Floats
    """[item]"""
    item_p_adjusted: Floats
    """[item]: for the other items, and never below `p_adjusted`."""
    z: Floats
    """[group, item]: the group against the rest."""


@dataclass(frozen=True, eq=False)
class CourseTests:
    """All that the permutations give."""

    aspects: dict[str, AspectTest]
    """Of "order", "size", "pace" and "subtypes", those that the model has and the data can test."""
    free_levels: bool
    """Whether those let each marker be higher in one group by a constant."""
    p_value_free_levels: float
    levels: AspectTest | None
    """Of the markers' levels among the controls, where there are enough."""

    @property
    def p_value(self) -> float:
        """For "one course serves all groups"; NaN if nothing could be tested."""
        return _overall(self.aspects)


def _overall(tests: dict[str, AspectTest]) -> float:
    return min((test.p_adjusted for test in tests.values()), default=np.nan)


def course_tests(
    pooled: PooledCourse,
    group: Ints,
    n_permutations: int,
    rng: np.random.Generator,
    free_levels: bool | None = None,
) -> CourseTests:
    """Test whether group[subject], numbered from 0, has any bearing on the course.

    If `free_levels` is None, levels are shared unless there is cause to doubt that: the controls
    differ, or covariates' effects were estimated on patients. Then the larger p value stands.
    """
    if pooled.is_told_by_coverage(group):
        pooled = pooled.with_own_weights(group)
    run = partial(_tests, pooled=pooled, group=group, n_permutations=n_permutations, rng=rng)
    scores = pooled.scores
    among_controls = _Aspect(scores.level, scores.measured & pooled.is_control[:, None], [])
    levels = run({"levels": among_controls}).get("levels")
    aspects = {free: _aspects(pooled, group, free) for free in (False, True)}
    tests = {free: run(own) for free, own in aspects.items()}
    if free_levels is None:
        in_doubt = pooled.adjusted_on_patients or (levels is not None and levels.p_value <= ALPHA)
        free_levels = in_doubt and _overall(tests[True]) >= _overall(tests[False])
    chosen = tests[free_levels]
    for name in (name for name in ("order", "size") if name in chosen):
        chosen[name] = _forward_selection(chosen[name], aspects[free_levels][name], run)
    if levels is not None:
        levels = _forward_selection(levels, among_controls, run)
    return CourseTests(chosen, free_levels, _overall(tests[True]), levels)


def _forward_selection(
    test: AspectTest, aspect: _Aspect, run: Callable[[dict[str, _Aspect]], dict[str, AspectTest]]
) -> AspectTest:
    """With each item's adjusted p value given the items that differ more.

    An event that has moved also disturbs the staging, and so the scores of events that have not.
    Each item that differs therefore joins the nuisances, before max-T tests the rest.
    """
    adjusted, step = test.item_p_adjusted.copy(), test
    for _ in range(_MOST_STEPS):
        best = np.lexsort((-np.nansum(step.z**2, axis=0), step.item_p_adjusted))[0]
        if adjusted[best] > ALPHA:
            break
        aspect = aspect._replace(
            counts=aspect.counts & (np.arange(len(adjusted)) != best),
            nuisances=[*aspect.nuisances, aspect.scores[:, [best]]],
        )
        if (rest := run({"rest": aspect}).get("rest")) is None:
            break
        step, is_left = rest, ~np.isnan(rest.item_p_adjusted)
        adjusted[is_left] = np.maximum(rest.item_p_adjusted[is_left], adjusted[best])
    return replace(test, item_p_adjusted=adjusted)


def _aspects(pooled: PooledCourse, group: Ints, free_levels: bool) -> dict[str, _Aspect]:
    scores, (n, n_subtypes, _) = pooled.scores, pooled.scores.order.shape
    by_diagnosis = np.eye(pooled.diagnosis.max() + 1)[pooled.diagnosis]

    def for_each_diagnosis(entry: Floats) -> Floats:
        return _leading((entry.reshape(n, -1, 1) * by_diagnosis[:, None]).reshape(n, -1))

    # Levels are measured on controls where each group has some, which is the more powerful way.
    has_controls = comparable(group, pooled.stratum, pooled.is_control).min() >= _FEWEST_CONTROLS
    against_controls = bool(free_levels and has_controls)
    always = [pooled.coverage] + ([scores.level] if free_levels and not has_controls else [])
    always += [] if scores.restaging is None else [_leading(scores.restaging)]
    at_entry = [*always, for_each_diagnosis(scores.entry)]
    throughout = at_entry + ([] if scores.progress is None else [_leading(scores.progress)])
    measured = np.tile(scores.measured[:, scores.marker], n_subtypes)
    found = {"order": _Aspect(scores.order.reshape(n, -1), measured, throughout)}
    if scores.size is not None:
        found["size"] = _Aspect(scores.size.reshape(n, -1), measured, throughout)
    if scores.pace is not None and scores.followed is not None:
        found["pace"] = _Aspect(scores.pace[:, None], scores.followed[:, None], at_entry)
    if n_subtypes > 1:
        stage = [*always, for_each_diagnosis(scores.entry.sum(axis=1))]
        found["subtypes"] = _Aspect(scores.entry.sum(axis=2), np.ones((n, n_subtypes), bool), stage)
    return {name: own._replace(against_controls=against_controls) for name, own in found.items()}


def _leading(columns: Floats) -> Floats:
    """[subject, component]: the principal components that the subjects can bear."""
    vectors, sizes, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    kept = sizes > max(_NEGLIGIBLE * sizes[0], _NEGLIGIBLE**2)
    return np.asarray(vectors[:, kept][:, : max(len(columns) // _SUBJECTS_PER_COLUMN, 1)])


def _tests(
    aspects: dict[str, _Aspect],
    pooled: PooledCourse,
    group: Ints,
    n_permutations: int,
    rng: np.random.Generator,
) -> dict[str, AspectTest]:
    """Of the aspects that have an item to test, all on the same permutations.

    An aspect's statistic is the sum of its items'. Aspects are combined by step-down min-p.
    """
    parts = [(name, *part) for name, own in aspects.items() for part in _blocks(own, pooled, group)]
    if not parts:
        return {}
    blocks, item = [block for *_, block in parts], np.concatenate([own for _, own, _ in parts])
    aspect = np.array([name for name, own, _ in parts for _ in own])
    statistics = permuted_statistics(blocks, group, pooled.stratum, n_permutations, rng)
    z = np.hstack([_group_z(block, group, pooled.stratum) for block in blocks])

    names = list(dict.fromkeys(name for name, *_ in parts))
    shares = tail_shares(statistics @ np.equal.outer(aspect, names))
    found = {}
    for name, alone, adjusted in zip(names, shares[0], step_down(-shares), strict=True):
        own = aspect == name
        rows = np.full((2 + len(z), aspects[name].scores.shape[1]), np.nan)
        corrected = np.maximum(step_down(statistics[:, own]), adjusted)
        rows[:, item[own]] = np.vstack([tail_shares(statistics[:, own])[0], corrected, z[:, own]])
        found[name] = AspectTest(float(alone), float(adjusted), rows[0], rows[1], rows[2:])
    return found


def _blocks(aspect: _Aspect, pooled: PooledCourse, group: Ints) -> list[tuple[Ints, ScoreBlock]]:
    """The items that can be tested, and their block, for each set of subjects who have some."""
    predictors = np.hstack([np.eye(pooled.stratum.max() + 1)[pooled.stratum], *aspect.nuisances])
    patterns, pattern_of = np.unique(aspect.counts, axis=1, return_inverse=True)
    found = []
    for number, rows in enumerate(patterns.T):
        if comparable(group, pooled.stratum, rows).max() < LEAST_CELL:
            continue
        basis, items = orth(predictors[rows], _NEGLIGIBLE**2), np.flatnonzero(pattern_of == number)
        raw = aspect.scores[np.ix_(rows, items)]
        residuals = raw - basis @ (basis.T @ raw)
        spread = residuals.std(axis=0)
        varies = spread > np.maximum(_NEGLIGIBLE * raw.std(axis=0), _NEGLIGIBLE**3)
        if varies.any() and len(basis) - basis.shape[1] >= _LEAST_FREEDOM:
            residuals = residuals[:, varies] / spread[varies]
            finish = _against_controls if aspect.against_controls else _with_shared_levels
            found.append((items[varies], finish(pooled, rows, basis, residuals)))
    return found


def _with_shared_levels(
    pooled: PooledCourse, rows: Bools, basis: Floats, residuals: Floats
) -> ScoreBlock:
    """Levels are shared, but adjustment for covariates has put an error into them."""
    derivative = _by_level(pooled, rows, residuals) * pooled.is_adjusted[:, None]
    exposure = (derivative * (pooled.scores.noise @ derivative)).sum(axis=0)
    nobody = np.zeros(len(basis), bool)
    return ScoreBlock(rows, basis, residuals, pooled.leverage[rows], exposure, nobody)


def _against_controls(
    pooled: PooledCourse, rows: Bools, basis: Floats, residuals: Floats
) -> ScoreBlock:
    """A control's residual becomes minus what its levels would add to a patient's."""
    is_control, levels = pooled.is_control[rows], pooled.scores.level[rows]
    if is_control.sum() < _FEWEST_CONTROLS:
        return _with_shared_levels(pooled, rows, basis, residuals)
    levels = (levels - basis @ (basis.T @ levels))[is_control]
    shifts = levels @ LedoitWolf().fit(levels).precision_
    residuals[is_control] = -shifts @ _by_level(pooled, rows, residuals)
    no_leverage, no_exposure = np.zeros((len(basis), 0)), np.zeros(residuals.shape[1])
    return ScoreBlock(rows, basis, residuals, no_leverage, no_exposure, is_control)


def _by_level(pooled: PooledCourse, rows: Bools, residuals: Floats) -> Floats:
    """[marker, column]: the derivative of the patients' mean residual by the marker's level, which
    is its covariance with that level's score."""
    is_patient = ~pooled.is_control[rows]
    products = pooled.scores.level[rows][is_patient].T @ residuals[is_patient]
    return np.asarray(products / max(is_patient.sum(), 1))


def _group_z(block: ScoreBlock, group: Ints, stratum: Ints) -> Floats:
    """[group, column]: NaN for a group with too few subjects in the block."""
    z = z_scores(block, np.eye(group.max() + 1)[:, group])
    return np.where(comparable(group, stratum, block.subjects)[:, None] < LEAST_CELL, np.nan, z)


def comparable(group: Ints, stratum: Ints, among: Bools) -> Ints:
    """[group]: how many of its subjects in a mask can be paired, within strata, with others'."""
    table = np.zeros((group.max() + 1, stratum.max() + 1), np.int64)
    np.add.at(table, (group[among], stratum[among]), 1)
    return np.asarray(np.minimum(table, table.sum(axis=0) - table).sum(axis=1))
