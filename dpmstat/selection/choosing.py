"""`choose_subtypes`: held-out likelihoods of each number of subtypes, and the halves' agreement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.prepare.design import Design
from dpmstat.data.tables.frames import as_table
from dpmstat.errors import DataError
from dpmstat.models import settings
from dpmstat.models.agreement import (
    assignment_agreement,
    order_agreement,
    positions_of,
    subtypes_of,
)
from dpmstat.models.base import Model, Table, design_of
from dpmstat.models.flexible import flexible_twin, is_flexible
from dpmstat.models.folds import assign_folds, fit_fold
from dpmstat.models.margins import ZScoreCopula, has_z_scores, log_margins
from dpmstat.models.support import best_description, confirmed_count, highest_count, supported_count
from dpmstat.resampling.gains import gain
from dpmstat.resampling.runner import Failure, Folder, run_tasks, split_failures
from dpmstat.selection.choice import CRITERIA, FLEXIBLE_CRITERIA, SubtypeChoice, is_filled
from dpmstat.serialise.tags import stored_as


def choose_subtypes(
    model: Model,
    data: Table,
    max_subtypes: int = 4,
    folds: int = 4,
    *,
    checkpoint: Folder = None,
) -> SubtypeChoice:
    """Choose the number of subtypes by the cross-validated likelihood.

    The model is fitted with 1 to `max_subtypes` subtypes without each fold, data preparation
    included, and scored on that fold. The choice is the smallest number that no other beats by two
    standard errors. A subtype can also make up for markers that the model describes badly, so where
    several gain at all, they are tried again with the markers described flexibly, and the
    description that fits better decides. The table also has the cross-validation information
    criterion (CVIC) of Young et al. (2018), and how well two disjoint halves of the subjects agree.

    Parameters
    ----------
    model : SuStaIn, TEBM or DPMoSt
        The settings to fit with; it need not be fitted. Its `random_state`, `n_jobs` and `progress`
        apply to the folds. Its `n_subtypes` and `n_samples` are not used.
    data : table
        A row a visit, as the model's `fit` takes it.
    max_subtypes : int, default 4
        The largest number to try; at least 2.
    folds : int, default 4
        The number of folds. They hold whole subjects, and are stratified by diagnosis.
    checkpoint : str or path, optional
        A folder in which finished folds are kept, so that an interrupted call can resume.

    Returns
    -------
    SubtypeChoice
        The chosen number in `best`, and the evidence in `table`. Fit that model yourself.

    Raises
    ------
    DataError
        If the model has no subtypes or was given `order=`, or unless more than half of the folds,
        and at least two, can be fitted. Fewer failures are a warning.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> orders = [["b0", "b1", "b2", "b3"], ["b3", "b2", "b1", "b0"]]
    >>> sim = dpm.simulate.cohort(150, binary=4, subtypes=2, orders=orders)
    >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_jobs=1)
    >>> choice = dpm.choose_subtypes(model, sim.data, max_subtypes=3, folds=2)
    >>> choice.best
    2
    """
    table = as_table(data)
    design = design_of(model, table, whole=True)
    _check(model, max_subtypes)
    fold_of_row = assign_folds(table, design, folds, model.random_state)
    study = _Study(model, table, design, checkpoint)
    results = study.run(study.fold, "Choosing subtypes", fold_of_row, max_subtypes)
    tried, failures = split_failures(results, least=max(2, folds // 2 + 1), what="folds")
    most = highest_count(_held_out([fold.log_likelihoods for fold in tried]))
    flexible, confirmed = None, None
    if most > 1 and not is_flexible(model, *model._prepare(table, design)):
        twins = study.run(study.flexible_fold, "Trying flexible markers", fold_of_row, most)
        split_failures(twins, least=0, what="folds with flexible markers")
        if both := [pair for pair in zip(results, twins, strict=True) if not _any_failed(pair)]:
            own, *others = _descriptions(both, most)
            flexible = best_description(*others)
            confirmed = confirmed_count(own, flexible)
    half_of_row = assign_folds(table, design, 2, model.random_state)
    halves = study.run(study.half, "Comparing halves", half_of_row, max_subtypes)
    return _choice(tried, failures, flexible, confirmed, None if _any_failed(halves) else halves)


@stored_as("SubtypeFold")
class _SubtypeFold(NamedTuple):
    """One fold's fits with 1, 2, ... subtypes."""

    log_likelihoods: Floats
    """[count, held-out subject]"""
    positions: list[Floats]
    """For each count, [subtype, event]."""
    smallest: Floats
    """[count]: the share of the smallest subtype."""
    copulas: Floats | None = None
    """[count, held-out subject]: under each fit's `ZScoreCopula`, if it has one."""


@stored_as("FlexibleFold")
class _FlexibleFold(NamedTuple):
    """One fold's fits of the flexible twin."""

    log_likelihoods: Floats
    """[count, held-out subject]"""
    margins: Floats
    """[held-out subject]: `log_margins` of the model's z-score markers, under one subtype."""


@stored_as("SubtypeHalf")
class _SubtypeHalf(NamedTuple):
    """One half's fits with 1, 2, ... subtypes."""

    positions: list[Floats]
    """For each count, [subtype, event]."""
    subtypes: Floats
    """[count, row]: of the whole table."""


@dataclass(frozen=True, eq=False)
class _Study:
    """The refits of one model on parts of one table. Each task leaves one part out."""

    model: Model
    table: pd.DataFrame
    design: Design
    checkpoint: Folder

    def run(self, task: Callable[..., Any], label: str, part_of_row: Ints, most: int) -> list[Any]:
        return run_tasks(
            partial(_without_part, task, part_of_row, most),
            int(part_of_row.max()) + 1,
            seed=self.model.random_state,
            n_jobs=self.model.n_jobs,
            progress=self.model.progress,
            label=label,
            checkpoint=self.checkpoint,
            identity=(self.model, self.table, part_of_row, most),
        )

    def fold(self, left_out: Bools, most: int, seed: int) -> _SubtypeFold:
        fits = self._fits(left_out, most, seed, self.model._samples_in_folds(self.design))
        visits, copulas = fits[0]._judged_visits(self.table[left_out]), None
        if has_z_scores(self.design):
            training = fits[0]._judged_visits(self.table[~left_out])
            each = (ZScoreCopula.of(fit, training) for fit in fits)
            copulas = np.array([copula.log_densities(visits, predictive=True) for copula in each])
        return _SubtypeFold(
            np.array([fit._log_predictive(visits) for fit in fits]),
            [positions_of(fit) for fit in fits],
            np.array([fit.fractions_.min() for fit in fits]),
            copulas,
        )

    def flexible_fold(self, left_out: Bools, most: int, seed: int) -> _FlexibleFold:
        design, cohort = self.model._prepare(self.table[~left_out], self.design)
        twin = flexible_twin(self.model, design, cohort)
        quiet = {"random_state": seed, "n_jobs": 1, "progress": False}
        n_samples = twin.model._samples_in_folds(twin.design)
        fits = twin.fits(cohort, n_subtypes=most, n_samples=n_samples, **quiet)
        held_out = self.table[left_out]
        return _FlexibleFold(
            np.array([twin.held_out(fit, held_out) for fit in fits]),
            log_margins(fits[0], design.markers, fits[0]._judged_visits(held_out)),
        )

    def half(self, left_out: Bools, most: int, seed: int) -> _SubtypeHalf:
        fits = self._fits(left_out, most, seed, n_samples=0)
        return _SubtypeHalf(
            [positions_of(fit) for fit in fits],
            np.array([subtypes_of(fit, self.table) for fit in fits]),
        )

    def _fits(self, left_out: Bools, most: int, seed: int, n_samples: int) -> list[Model]:
        changes = {"n_subtypes": most, "n_samples": n_samples}
        largest = fit_fold(self.model, self.table[~left_out], self.design, seed, **changes)
        fits = [*largest.submodels_, largest]
        for fit in fits:
            fit._warns = False
        return fits


def _without_part(
    task: Callable[..., Any], part_of_row: Ints, most: int, part: int, seed: int
) -> Any:
    return task(part_of_row == part, most, seed)


def _any_failed(results: Sequence[Any]) -> bool:
    return any(isinstance(result, Failure) for result in results)


def _check(model: Model, max_subtypes: int) -> None:
    arguments = model.get_params(deep=False)
    if "n_subtypes" not in arguments:
        raise DataError(f"{type(model).__name__} has no subtypes: use SuStaIn, TEBM or DPMoSt.")
    if arguments.get("order") is not None:
        raise DataError("order= fixes the subtypes, so their number cannot be chosen: remove it.")
    if not (isinstance(max_subtypes, Integral) and 2 <= max_subtypes <= settings.MAX_SUBTYPES):
        raise DataError(
            f"max_subtypes={max_subtypes!r} must be an integer, 2 to {settings.MAX_SUBTYPES}."
        )


def _held_out(folds: Sequence[Floats]) -> Floats:
    """[count, subject], without the subjects who are impossible under every count."""
    scores = np.hstack(folds)
    scores = scores[:, np.lexsort(scores)]  # so that sums round alike in any row order
    return np.asarray(scores[:, np.isfinite(scores).any(axis=0)])


def _best(tried: Sequence[_SubtypeFold]) -> int:
    """A fit with an empty subtype is another try at fewer subtypes, so it cannot be chosen."""
    scores = _held_out([fold.log_likelihoods for fold in tried])
    smallest = np.mean([fold.smallest for fold in tried], axis=0)
    return supported_count(scores, is_filled(smallest, scores.shape[1]))


def _descriptions(folds: Sequence[tuple[_SubtypeFold, _FlexibleFold]], most: int) -> list[Floats]:
    """[count, subject]: the model's own scores, the twin's and, with z-score markers, those of the
    model's copula with the twin's margins."""
    stacks = []
    for own, twin in folds:
        mended = [] if own.copulas is None else [own.copulas[:most] + twin.margins]
        stacks.append(np.vstack([own.log_likelihoods[:most], twin.log_likelihoods, *mended]))
    scores = _held_out(stacks)
    return np.split(scores, len(scores) // most)


def _choice(
    tried: Sequence[_SubtypeFold],
    failures: tuple[str, ...],
    flexible: Floats | None,
    confirmed: int | None,
    halves: Sequence[_SubtypeHalf] | None,
) -> SubtypeChoice:
    scores = _held_out([fold.log_likelihoods for fold in tried])
    orders = zip(*(fold.positions for fold in tried), strict=True)
    table = pd.DataFrame(
        {"n_subtypes": np.arange(len(scores)) + 1, "cvic": -2 * scores.sum(axis=1)}
    )
    table = table.join(_criteria(scores, CRITERIA)).assign(
        similarity=[order_agreement(of_folds) for of_folds in orders],
        smallest_fraction=np.mean([fold.smallest for fold in tried], axis=0),
        **_agreement(halves),
    )
    return SubtypeChoice(
        table=table.join(_criteria(flexible, FLEXIBLE_CRITERIA)),
        best=confirmed or _best(tried),
        flexible_decides=confirmed is not None,
        n_subjects=scores.shape[1],
        n_unexplained=sum(fold.log_likelihoods.shape[1] for fold in tried) - scores.shape[1],
        n_folds=len(tried) + len(failures),
        failures=failures,
    )


def _criteria(scores: Floats | None, names: list[str]) -> pd.DataFrame:
    """A row a count: its mean score, that less the highest, and the standard error of this."""
    if scores is None:
        return pd.DataFrame(columns=names, dtype=float)
    highest = scores[scores.mean(axis=1).argmax()]
    return pd.DataFrame([(row.mean(), *gain(row, highest)) for row in scores], columns=names)


def _agreement(halves: Sequence[_SubtypeHalf] | None) -> dict[str, Any]:
    if halves is None:
        return {"order_agreement": np.nan, "assignment_agreement": np.nan}
    one, other = halves
    assigned = map(assignment_agreement, one.subtypes[1:], other.subtypes[1:])
    return {
        "order_agreement": list(
            map(order_agreement, zip(one.positions, other.positions, strict=True))
        ),
        "assignment_agreement": [np.nan, *assigned],
    }
