"""The plain predictors beside which `prognosis` judges a model, each learned in the same folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.disclosure import checksum
from dpmstat.data.formula.predictors import Variable, common_levels
from dpmstat.data.formula.syntax import Name
from dpmstat.data.limits import LEAST_CELL
from dpmstat.data.prepare.design import Design
from dpmstat.data.prepare.regression import checked_columns
from dpmstat.data.tables.columns import Columns
from dpmstat.data.wording import listing
from dpmstat.errors import DataError, warn_user
from dpmstat.outcomes.ridge_cox import cox_incidence
from dpmstat.outcomes.scores import CrossValidation, FoldFit
from dpmstat.outcomes.survival import FollowUp, censoring_weights
from dpmstat.outcomes.z_scores import row_means, z_scores

MEAN_Z, COX, NO_PREDICTOR = "Mean z-score", "Cox model", "No predictor"
_MOST_LABELS = 50


class Prediction(NamedTuple):
    """[subject], each learned without the subject."""

    score: Floats
    """Higher where the event is likelier. It compares only within a fold."""
    probability: Floats
    """Of the event by the horizon."""


class Split(NamedTuple):
    """The subjects with an outcome, of whom one fold is held out."""

    follow: FollowUp
    horizon: float
    held: Bools

    @property
    def weights(self) -> Floats:
        """[training subject]: the inverse chance of staying in view."""
        return censoring_weights(self.follow, self.horizon, 1.0 * ~self.held)[~self.held]

    @property
    def cases(self) -> Bools:
        """[training subject]"""
        return self.follow.cases(self.horizon)[~self.held]

    def standardised(self, x: Floats) -> Floats:
        """x[subject, term], by the training subjects. A term that they do not vary in is 0."""
        training = pd.DataFrame(x[~self.held])
        sd = training.std(ddof=0).where(training.max() > training.min(), np.inf)
        return np.asarray((x - training.mean().fillna(0).to_numpy()) / sd.to_numpy())

    def logistic(self, x: Floats) -> Floats:
        """[held-out subject]: the chance of the event, by ridge logistic regression on
        x[subject, term], weighted for censoring."""
        from sklearn.linear_model import LogisticRegression

        x = np.nan_to_num(self.standardised(x))
        fit = LogisticRegression(tol=1e-8).fit(x[~self.held], self.cases, self.weights)
        return np.asarray(fit.predict_proba(x[self.held])[:, 1])

    def ranked(self, score: Floats) -> Prediction:
        """A score[subject] that rises with disease, and the risk that goes with it."""
        return Prediction(score[self.held], self.logistic(score[:, None]))

    def learned(self, x: Floats) -> Prediction:
        """The risk from x[subject, term], which is the score too."""
        return Prediction(*[self.logistic(x)] * 2)


def read_columns(validation: CrossValidation, names: Sequence[str]) -> dict[str, Floats]:
    """[subject, term]: each column at the first visit, as its number or as indicators of labels."""
    return {name: _terms(_first_cells(validation, name), name) for name in names}


def _first_cells(validation: CrossValidation, name: str) -> Columns:
    """One column, checked. Its rows are named as where the user wrote them, before merging."""
    merged, first = validation.visits.columns, validation.first_rows
    written_in = merged.table.index[[merged.origin(row, name) for row in first]]
    cells = merged.series(name).iloc[first].set_axis(written_in)
    return checked_columns([Name(name)], cells.to_frame())


def _terms(columns: Columns, name: str) -> Floats:
    """As in a covariate, a rare label counts as the average of the others."""
    factor = columns.factor(name)
    labels = factor.used_levels()
    if len(labels) > 1 and (columns.kind(name) == "numbers" or len(labels) > _MOST_LABELS):
        return columns.numbers(name)[:, None]
    common = common_levels(Name(name), labels, factor, columns) if labels else ()
    rare = [label for label in labels if label not in common]
    if len(common) < 2:
        fault = "does not vary" if labels else "is blank"
        aside = f", but for labels that under {LEAST_CELL} subjects have" * bool(rare)
        raise DataError(
            f"Column {name!r} {fault} at the first visits{aside}, so it can predict nothing. "
            "Leave it out of compare=."
        )
    if rare:
        row = columns.row(np.argmax(factor.positions_in(common) < 0))
        warn_user(
            f"In column {name!r}, labels that under {LEAST_CELL} subjects have count as the "
            f"average of the others: {listing(map(repr, rare))}, as in {row}. Check their spelling."
        )
    unnamed = tuple(map(checksum, rare))
    return Variable(text=Name(name).text, levels=common, unnamed=unnamed).matrix(columns)


def plain_predictions(
    validation: CrossValidation, fold: int, fit: FoldFit, subjects: Ints, split: Split
) -> dict[str, Prediction]:
    """For those of `subjects` that are held out: from the mean z-score, from a Cox model on the
    markers and covariates, and from nothing but the training subjects' outcomes."""
    first = validation.table.iloc[validation.first_rows]
    z = z_scores(fit.design, validation.table[validation.fold_of_row != fold], first)[subjects]
    covariates = split.standardised(_covariates(fit.design, first)[subjects])
    x = np.nan_to_num(np.hstack([_imputed(split.standardised(z), ~split.held), covariates]))
    training = x[~split.held]
    new = x[split.held].clip(training.min(axis=0), training.max(axis=0))
    risk = cox_incidence(training, split.follow.select(~split.held), new, split.horizon)
    average = np.full(len(new), np.average(split.cases, weights=split.weights))
    return {
        MEAN_Z: split.ranked(np.nan_to_num(row_means(z))),
        COX: Prediction(risk, risk),
        NO_PREDICTOR: Prediction(average, average),
    }


def _covariates(design: Design, first: pd.DataFrame) -> Floats:
    """[row, term]: the columns of every right side."""
    visits = design.screen(first).visits
    matrices = [predictors.matrix(visits.columns) for predictors in design.covariates]
    return np.hstack([np.zeros((len(first), 0)), *matrices])[np.argsort(visits.cohort.rows)]


def _imputed(z: Floats, training: Bools) -> Floats:
    """A missing value is predicted from the mean of the subject's others, by the regression of
    that marker on such means among the `training` subjects."""
    seen, known = ~np.isnan(z), np.nan_to_num(z)
    n_others = seen.sum(axis=1, keepdims=True) - seen
    others = (known.sum(axis=1, keepdims=True) - known) / np.maximum(n_others, 1)
    slope = (others * known)[training].sum(axis=0) / (1 + (others**2 * seen)[training].sum(axis=0))
    return np.where(seen, z, slope * others)
