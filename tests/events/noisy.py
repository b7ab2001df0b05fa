"""Models with correlated, lasting noise; their cohorts; and their likelihood by dense algebra."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import expm
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri
from scipy.stats import multivariate_normal, norm, qmc

from dpmstat.data.cohort import Cohort, Marker
from dpmstat.events.model.layout import layout_of, random_order
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.markers.marker_models import (
    _NEAR_SHARE,
    GaussianMixture,
    Given,
    Ordinal,
    Warp,
    WarpedMixture,
    ZScore,
)
from tests.events.naive import generator

THRESHOLDS, TOP = (1.0, 2.0), 3.0


def marker(kind, name):
    """By letter: Gaussian, z-score, likelihoods, ordinal, perfect ordinal, floored, or tailed;
    s for a sign, and q for a perfect one."""
    if kind == "g":
        return Marker(name=name, kind="gmm"), GaussianMixture((0, 1), (1.25, 1.2), 0.5, 1, False)
    if kind == "z":
        return Marker(name=name, kind="zscore", at=THRESHOLDS, max=TOP), ZScore(0, 1, 1, TOP)
    if kind == "l":
        return Marker(name=name, kind="likelihood", levels=("0", "1")), Given(2)
    if kind in "op":
        table = np.array([[0.85, 0.12, 0.03], [0.1, 0.8, 0.1], [0.02, 0.13, 0.85]])
        model = Ordinal(table if kind == "o" else np.eye(3))
        return Marker(name=name, kind="ordinal", levels=("0", "1", "2")), model
    if kind in "sq":
        model = Ordinal(np.array([[0.9, 0.1], [0.25, 0.75]]) if kind == "s" else np.eye(2))
        return Marker(name=name, kind="ordinal", levels=("0", "1")), model
    knots = np.array([0.0 if kind == "f" else -2.1, 3.5])
    coarse = np.array([True, False, True])
    warp = Warp(sign=1, knots=knots, warped=knots, is_coarse=coarse, reach=(1.0, 1.0))
    return Marker(name=name, kind="auto"), WarpedMixture(warp, np.array([[0, 1], [1.25, 1]]), 0.5)


@dataclass
class Truth:
    markers: tuple
    models: tuple
    parameters: Parameters
    noise: Noise

    @classmethod
    def random(
        cls, kinds, rng, subtypes=1, lasts=0.0, timed=False, tied=False, factors=2, drift=0.0
    ):
        """Factors give 2 to 72% of a marker's variance, and `lasts` of all of it stays. Continuous
        markers have this `drift`."""
        markers, models = zip(*(marker(k, f"m{m}") for m, k in enumerate(kinds)), strict=True)
        layout, scored = layout_of(markers), np.array([kind != "l" for kind in kinds])
        position = np.array([random_order(layout, rng) for _ in range(subtypes)])
        if tied:
            last = next(p for p in range(1, 99) if len({*layout.marker[position[0] <= p]}) == 2)
            position[0] -= position[0] >= last
        exists = np.arange(layout.n_events + 1) <= position.max(axis=1)[:, None]
        weights = rng.uniform(0.5, 1.5, exists.shape) * exists
        parameters = Parameters.given(
            layout,
            position,
            rng.dirichlet(np.full(subtypes, 5)),
            weights / weights.sum(axis=1, keepdims=True),
            rng.uniform(1, 3, exists.shape) if timed else None,
        )
        size = rng.uniform(0.15, 0.85, len(kinds)) * scored
        loading = rng.normal(size=(2, len(kinds), factors)) + 3 * (np.arange(factors) == 0)
        loading *= size[:, None] / np.linalg.norm(loading, axis=2, keepdims=True)
        noise = Noise(
            passing=np.sqrt(1 - lasts) * loading[0],
            lasting=np.sqrt(lasts) * loading[1][:, : factors if lasts else 0],
            offset=np.sqrt(lasts * (1 - size**2)) * scored,
            drift=drift * np.isin(list(kinds), list("gft")),
        )
        return cls(markers, models, parameters, noise)

    def covariance(self, n_visits):
        """Of the scores, visit by visit."""
        noise = self.noise
        passing = noise.passing @ noise.passing.T
        lasting = noise.lasting @ noise.lasting.T + np.diag(noise.offset**2)
        np.fill_diagonal(passing, 1 - np.diag(lasting))
        return np.kron(np.eye(n_visits), passing) + np.kron(np.ones((n_visits,) * 2), lasting)

    def level(self, subtype, m, stages):
        """Or a z-score's mean."""
        position = self.parameters.position[subtype]
        own = position[self.parameters.emissions.layout.marker == m]
        if not self.markers[m].at:
            return (np.asarray(stages)[:, None] >= own).sum(axis=1)
        path = [0, *own, position.max() + 1], [0, *THRESHOLDS, TOP]
        return (np.interp(stages, *path) + np.interp(np.add(stages, 1), *path)) / 2

    def drifted(self, subtype, m, stages, time):
        """What a marker's score has gained since the first visit at which it was abnormal."""
        is_abnormal = self.level(subtype, m, stages)[:-1] > 0
        return self.noise.drift[m] * np.r_[0, np.cumsum(np.diff(time) * is_abnormal)]

    def transition(self, subtype, gap):
        n_stages = self.parameters.n_stages[subtype]
        sojourn = self.parameters.transitions.sojourn[subtype, : n_stages - 1]
        return expm(generator(sojourn) * gap).clip(0)

    def simulate(self, rng, n, n_visits=1, missing=0.0):
        parameters, columns = self.parameters, [[] for _ in self.models]
        time = rng.uniform(0.7, 1.3, (n, n_visits)).cumsum(axis=1)
        root = np.linalg.cholesky(self.covariance(n_visits))
        for times in time:
            c = rng.choice(parameters.n_subtypes, p=parameters.fraction)
            weights = parameters.stage_prior.weights[c, 0]
            path = [rng.choice(len(weights), p=weights)]
            for gap in np.diff(times):
                onward = self.transition(c, gap)[path[-1]]
                path.append(rng.choice(len(onward), p=onward))
            scores = (root @ rng.normal(size=len(root))).reshape(n_visits, -1)
            for m, model in enumerate(self.models):
                score = scores[:, m] + self.drifted(c, m, path, times)
                values = _values(model, self.level(c, m, path), score)
                values[rng.random(n_visits) < missing] = np.nan
                columns[m].append(values)
        visit = np.arange(n * n_visits)
        return Cohort(
            values=tuple(np.concatenate(column) for column in columns),
            rows=visit,
            starts=np.arange(n + 1) * n_visits,
            time=time.ravel(),
            subjects=np.arange(n),
            labels=np.full(len(visit), ""),
            is_control=visit < 0,
            is_case=visit < 0,
        )

    def reordered(self, sequence, cohort):
        """The same model and cohort, from a formula whose terms come in this sequence."""
        markers, models, values = (
            tuple(each[m] for m in sequence) for each in (self.markers, self.models, cohort.values)
        )
        owner = self.parameters.emissions.layout.marker
        events = np.concatenate([np.flatnonzero(owner == m) for m in sequence])
        parameters = self.parameters.with_emissions(
            layout=layout_of(markers), position=self.parameters.position[:, events]
        )
        noise = Noise(**{name: each[sequence] for name, each in vars(self.noise).items()})
        return Truth(markers, models, parameters, noise), replace(cohort, values=values)

    def paths(self, cohort, visits, points=1024):
        """Every subtype and path over these visits of one subject, and log p(it and the data)."""
        found, time = [], cohort.time[visits]
        columns, covariance = [v[visits] for v in cohort.values], self.covariance(len(time))
        for c, n_stages in enumerate(self.parameters.n_stages):
            matrices = [self.transition(c, gap) for gap in np.diff(time)]
            entry = self.parameters.fraction[c] * self.parameters.stage_prior.weights[c, 0]
            for path in combinations_with_replacement(range(n_stages), len(time)):
                steps = [each[path[t], path[t + 1]] for t, each in enumerate(matrices)]
                each = [
                    cell(model, self.level(c, m, path), columns[m])
                    for m, model in enumerate(self.models)
                ]
                low, high, factor = np.transpose(each, (1, 2, 0)).reshape(3, -1)
                log_p = np.log(entry[path[0]] * np.prod(steps)) + np.nansum(factor)
                if log_p > -np.inf:
                    mean = np.ravel([self.drifted(c, m, path, time) for m in range(len(each))], "F")
                    log_p += _log_gaussian(low - mean, high - mean, covariance, points)
                found.append((c, path, log_p))
        return tuple(np.array(each) for each in zip(*found, strict=True))

    def enumerated(self, cohort, visits, points=1024):
        """The log-likelihood, P[subtype, visit, stage], and each subtype's best path."""
        subtype, path, log_p = self.paths(cohort, visits, points)
        total, (n_subtypes, n_stages) = logsumexp(log_p), self.parameters.exists.shape
        probability = np.zeros((n_subtypes, path.shape[1], n_stages))
        where = subtype[:, None], np.arange(path.shape[1]), path
        np.add.at(probability, where, np.exp(log_p - total)[:, None])
        best = [path[subtype == c][log_p[subtype == c].argmax()] for c in range(n_subtypes)]
        return total, probability, np.array(best)


def _gaussians(model):
    return (
        model.parts
        if isinstance(model, WarpedMixture)
        else np.array([model.normal, model.abnormal])
    )


def _values(model, level, score):
    if isinstance(model, ZScore):
        return level + score
    if isinstance(model, Given):
        return norm.pdf((level + score)[:, None] - [0, 1])
    if isinstance(model, Ordinal):
        return 1.0 * (ndtr(score)[:, None] > model.probability[level].cumsum(axis=1)[:, :-1]).sum(1)
    mean, sd = _gaussians(model)[level].T
    if isinstance(model, WarpedMixture):
        return np.clip(mean + sd * score, *(model.warp.knots + np.array([-1e-9, 1e-9])))
    return mean + sd * score


def cell(model, level, values):
    """The ends of each score's range, and the log of what turns its likelihood into the value's."""
    none, visit = np.full(len(level), np.nan), np.arange(len(level))
    if isinstance(model, ZScore):
        return values - level, values - level, none
    if isinstance(model, Given):
        return none, none, np.log(values[visit, level])
    if isinstance(model, Ordinal):
        cuts = np.pad(model.probability[level].cumsum(axis=1), ((0, 0), (1, 0)))
        cuts[:, -1], reading = 1, np.nan_to_num(values).astype(int)
        low, high = (ndtri(cuts[visit, reading + end]) + 0 * values for end in (0, 1))
        return low, high, np.where(low == high, -np.inf, 0)
    (mean, sd), low, high = _gaussians(model)[level].T, values, values
    if isinstance(model, WarpedMixture):
        floor, ceiling = model.warp.knots
        low = np.where(values < floor, -np.inf, np.minimum(values, ceiling))
        high = np.where(values > ceiling, np.inf, np.maximum(values, floor))
    return (
        (low - mean) / sd,
        (high - mean) / sd,
        np.where(low < high, np.log(_NEAR_SHARE), -np.log(sd)) + 0 * values,
    )


def log_mass(low, high):
    """Of a standard normal, within these bounds."""
    low, high = np.where(low > -high, (-high, -low), (low, high))
    return log_ndtr(high) + np.log(-np.expm1(log_ndtr(low) - log_ndtr(high)))


def _log_gaussian(low, high, covariance, points):
    """The density of the exact scores, times the probability of the ranges given them."""
    exact, ranges = np.flatnonzero(low == high), np.flatnonzero(low < high)
    known, across = covariance[np.ix_(exact, exact)], covariance[np.ix_(exact, ranges)]
    density = multivariate_normal(cov=known).logpdf(low[exact]) if len(exact) else 0.0
    if not len(ranges):
        return density
    slope = np.linalg.solve(known, across)
    mean, left = low[exact] @ slope, covariance[np.ix_(ranges, ranges)] - across.T @ slope
    return density + _log_box(low[ranges] - mean, high[ranges] - mean, left, points)


def _log_box(low, high, covariance, points):
    """By quasi-Monte Carlo (Genz 1992), the narrowest ranges first."""
    sd = np.sqrt(np.diag(covariance))
    first = np.argsort(ndtr(high / sd) - ndtr(low / sd))
    low, high, root = low[first], high[first], np.linalg.cholesky(covariance[np.ix_(first, first)])
    uniform = qmc.Sobol(len(low), seed=0).random(points).T
    drawn, log_p = np.zeros_like(uniform), np.zeros(points)
    for i in range(len(low)):
        a, b = ((end[i] - root[i, :i] @ drawn[:i]) / root[i, i] for end in (low, high))
        sign = np.where(a > -b, -1, 1)
        a, b = ndtr(sign * a), ndtr(sign * b)
        drawn[i] = sign * ndtri(a + uniform[i] * (b - a)).clip(-37, 37)
        log_p += np.log(np.abs(b - a) + 1e-300)
    return logsumexp(log_p) - np.log(points)
