"""How well held-out predictions of an event by a horizon rank subjects, and how true their risks
are. Subjects are weighted by the inverse probability of censoring throughout."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.jit.kernel import kernel
from dpmstat.outcomes.comparators import NO_PREDICTOR, Prediction
from dpmstat.outcomes.comparison import PLAIN, estimates, resampled
from dpmstat.outcomes.incidence import incidence_curve
from dpmstat.outcomes.ranking import Concordance
from dpmstat.outcomes.survival import FollowUp, censoring_weights

_MOST_GROUPS, _GROUP_SIZE = 5, 20
"""Calibration is shown in fifths of the subjects, or in as many groups as have about this size."""
_SUREST = 1e-6
"""A risk counts as no nearer to 0 or 1."""
_LARGEST_SLOPE_ERROR = 0.5
"""With a larger standard error, a calibration slope of 1 could not be told from one of 0."""


@dataclass(frozen=True)
class Accuracy:
    """The predictions of each (model, predictor), for the same subjects."""

    predictions: Mapping[tuple[str, str], Prediction]
    follow: FollowUp
    horizon: float
    fold: Ints

    @property
    def _informed(self) -> dict[tuple[str, str], Prediction]:
        return {key: own for key, own in self.predictions.items() if key != (NO_PREDICTOR, PLAIN)}

    def table(self, seed: int | None) -> pd.DataFrame:
        """The models' AUC and concordance come first, then the comparators', then the rest."""
        follow, horizon, fold, informed = self.follow, self.horizon, self.fold, self._informed
        cases = follow.cases(horizon)
        aucs = [Concordance.at(follow, horizon, own.score, fold) for own in informed.values()]
        harrells = [
            Concordance(follow.time, follow.event, p.score, fold) for p in informed.values()
        ]
        errors = np.array([(own.probability - cases) ** 2 for own in self.predictions.values()])
        logits = np.array([self._centred_logits(own.probability) for own in informed.values()])
        has_slope = self._vary_enough(logits)
        logits, fold_index = logits[has_slope], np.unique(fold, return_inverse=True)[1]

        def statistic(counts: Floats) -> list[float]:
            weights = censoring_weights(follow, horizon, counts)
            return [
                *(auc(weights) for auc in aucs),
                *(harrell(counts) for harrell in harrells),
                *errors @ weights / counts.sum(),
                *(_logistic_slope(own, cases, weights, fold_index) for own in logits),
            ]

        measures = {"auc": informed, "concordance": informed, "brier": self.predictions}
        measures["calibration_slope"] = informed
        rows = [(model, measure, x) for measure, keys in measures.items() for model, x in keys]
        found = resampled(statistic, fold, seed)
        values = np.full((len(found), len(rows)), np.nan)
        values[:, np.r_[np.ones(len(rows) - len(informed), bool), has_slope]] = found
        table = estimates(rows, values)
        leads = table["measure"].isin(["auc", "concordance"]) & (table["predictor"] != PLAIN)
        return pd.concat([table[leads], table[~leads]], ignore_index=True)

    def _centred_logits(self, risk: Floats) -> Floats:
        """[subject]: less the fold's mean. That follows the other folds' incidence, and so runs
        against the fold's own."""
        logits = pd.Series(logit(risk.clip(_SUREST, 1 - _SUREST)))
        return np.asarray(logits - logits.groupby(self.fold).transform("mean"))

    def _vary_enough(self, logits: Floats) -> Bools:
        """[predictor]: whether its centred logits[predictor, subject] can show a slope.

        A predictor of next to nothing learns the other folds' chance effect, which runs against
        the fold's own. Its slope would be far below 0.
        """
        weights = censoring_weights(self.follow, self.horizon, np.ones(len(self.fold)))
        incidence = np.average(self.follow.cases(self.horizon), weights=weights)
        information = incidence * (1 - incidence) * (logits**2 @ (weights > 0))
        return np.asarray(information >= _LARGEST_SLOPE_ERROR**-2)

    def roc(self) -> pd.DataFrame:
        """Of each subject's standing within their fold."""
        from sklearn.metrics import roc_curve

        cases, curves = self.follow.cases(self.horizon), []
        weights = censoring_weights(self.follow, self.horizon, np.ones(len(cases)))
        for (model, predictor), own in self._informed.items():
            by_fold = pd.Series(own.score).groupby(self.fold)
            standing = (by_fold.rank() - 0.5) / by_fold.transform("size")
            false_positives, true_positives, _ = roc_curve(cases, standing, sample_weight=weights)
            curve = {"specificity": 1 - false_positives, "sensitivity": true_positives}
            curves.append(pd.DataFrame(curve).assign(model=model, predictor=predictor))
        return pd.concat(curves, ignore_index=True)

    def calibration(self) -> pd.DataFrame:
        """By groups of rising risk: the mean predicted, and the cumulative incidence observed."""
        n_groups, rows = np.clip(len(self.fold) // _GROUP_SIZE, 2, _MOST_GROUPS), []
        for (model, predictor), own in self._informed.items():
            cuts = np.quantile(own.probability, np.arange(1, n_groups) / n_groups)
            group = np.searchsorted(cuts, own.probability)
            for members in (group == number for number in np.unique(group)):
                who = {"model": model, "predictor": predictor, "subjects": members.sum()}
                predicted = {"predicted": own.probability[members].mean()}
                rows.append(who | predicted | self._observed(self.follow.select(members)))
        return pd.DataFrame(rows)

    def _observed(self, follow: FollowUp) -> dict[str, float]:
        """Where none or all had the event, the interval is the exact binomial one."""
        curve = incidence_curve("", follow)
        by_then = curve.loc[curve["time"] <= self.horizon, ["incidence", "lower", "upper"]]
        observed, lower, upper = by_then.to_numpy()[-1] if len(by_then) else np.zeros(3)
        if lower == upper:
            n_known = (follow.cases(self.horizon) | follow.controls(self.horizon)).sum()
            bound = 0.025 ** (1 / n_known) if n_known else 0.0
            lower, upper = (bound, 1.0) if observed > 0.5 else (0.0, 1 - bound)
        return {"observed": observed, "lower": lower, "upper": upper}


@kernel
def _logistic_slope(x: Floats, y: Bools, weight: Floats, fold: Ints) -> float:
    """Of a weighted logistic regression of y on x with an intercept for each fold, by Newton's
    method with bounded steps. A fold in which y does not vary says nothing of the slope."""
    n_folds = fold.max() + 1
    totals = np.zeros((n_folds, 2))
    for i in range(len(x)):
        totals[fold[i], 1 if y[i] else 0] += weight[i]
    is_mixed = totals[:, 0] * totals[:, 1] > 0
    intercept, slope = np.log((totals[:, 1] + 1e-9) / (totals[:, 0] + 1e-9)), 1.0
    for _ in range(25):
        g0, h00, h01 = np.zeros(n_folds), np.full(n_folds, 1e-9), np.zeros(n_folds)
        g1 = h11 = 0.0
        for i in range(len(x)):
            k = fold[i]
            if weight[i] > 0 and is_mixed[k]:
                chance = 1 / (1 + math.exp(-min(max(intercept[k] + slope * x[i], -30.0), 30.0)))
                error, variance = weight[i] * (y[i] - chance), weight[i] * chance * (1 - chance)
                g0[k], g1 = g0[k] + error, g1 + error * x[i]
                h00[k], h01[k] = h00[k] + variance, h01[k] + variance * x[i]
                h11 += variance * x[i] ** 2
        steeper = (g1 - (h01 * g0 / h00).sum()) / max(h11 - (h01**2 / h00).sum(), 1e-9)
        up = (g0 - h01 * steeper) / h00
        size = max(np.abs(up).max(), abs(steeper))
        scale = max(size / (0.5 + abs(slope) / 2), 1.0)
        intercept, slope = intercept + up / scale, slope + steeper / scale
        if size < 1e-4:
            break
    return slope
