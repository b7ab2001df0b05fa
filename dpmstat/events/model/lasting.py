"""The posterior over linked visits, when part of the noise stays with the subject.

Given a path of stages, the subject's *lasting effects*, one a marker, are Gaussian, and a Kalman
filter gives the likelihood. Exact cells leave its covariance the same on all paths. Paths multiply
with each visit, so they are gathered into a beam of *nodes*, each a stage with one mean of the
lasting effects: a Gaussian-sum filter. Every stage that can be reached has a node. More are split
off, farthest first, for the paths that the nodes so far describe worst; and each path joins the
nearest node of its stage, so that no probability is dropped.

A range of scores enters by assumed-density filtering. It moves each node's mean by that node's own
truncated normal, and shrinks the one covariance by the nodes' weighted average.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.cells import EXACT, RANGE, CellScores, StageCells, truncated_normal
from dpmstat.events.model.inference import VisitLinks, subtype_posterior
from dpmstat.events.model.noise import Noise
from dpmstat.jit.kernel import lean_kernel, subroutine


class Beam(NamedTuple):
    """How finely paths are told apart."""

    splits: int = 64
    """The most nodes at a visit, beyond one for each stage."""
    tolerance: float = 1e-5
    """No node is split off for a path whose probability, times its squared distance from the
    nearest node in SDs of the markers' own noise, is no more than this."""


class _Chain(NamedTuple):
    """One subtype's Markov chain, over the subjects of a batch."""

    starts: Ints
    initial: Floats
    """[subject, stage]"""
    matrices: Floats
    """[gap, from, to]"""
    gap: Ints
    elapsed: Floats
    """[visit]: time since the visit before."""


class _Lattice(NamedTuple):
    """The nodes of every visit, and how they lead to one another."""

    size: Ints
    """[visit]: how many nodes it has."""
    stage: Ints
    """[visit, node]"""
    predicted: Floats
    """[visit, node]: P(node | earlier visits)."""
    filtered: Floats
    """[visit, node]: P(node | visits so far)."""
    target: Ints
    """[visit, stage, node of the visit before]: the node that its paths join at this stage."""


class _KalmanFilter(NamedTuple):
    """The Kalman filter of one subject, and working space. Its *effects* are each marker's lasting
    one, and then the passing factors of the present visit."""

    prior: Floats
    """[effect, effect]: their covariance before any visit."""
    passing: Floats
    """[marker, factor]"""
    variance: Floats
    """[marker]: of its own noise."""
    drift: Floats
    """[marker]: by which its lasting effect rises once it is abnormal."""
    sequence: Ints
    """The markers, as their cells are taken in."""
    covariance: Floats
    """[effect, effect]"""
    mean: Floats
    """[effect, node]"""
    earlier: Floats
    """[marker, node of the visit before]: `mean`, as it was then."""
    log_weight: Floats
    """[node]"""
    step: Floats
    """[node]: its expected score, and then the move of its mean as a multiple of `column`."""
    lost: Floats
    """[node]: the share of a score's variance that its cell removes."""
    column: Floats
    """[effect]: its covariance with one score."""
    flow: Floats
    """[stage, node of the visit before]: the probability of going from that node to this stage."""
    distance: Floats
    """[stage, node of the visit before]: squared, from the node that it joins."""
    squares: Floats
    """[node of the visit before]: its squared distance from a new node."""
    shares: Floats
    """[node of the visit before]: its flow into one node."""
    worst: Ints
    """[stage]: the node of the visit before whose flow times distance is largest."""


class LastingPosterior:
    """What `StagePosterior` gives for staging, under a noise with lasting parts.

    Parameters
    ----------
    cells : CellScores
    orders : sequence of StageCells
        One for each subtype.
    noise : Noise
    sequence : array
        The markers, as their cells are to be taken in.
    base, fraction, initial, starts, links
        As for `StagePosterior`.
    elapsed : array [visit]
        Time since the visit before.
    beam : Beam

    Attributes
    ----------
    subtype : array [subtype, visit]
        P(subtype | visits so far).
    log_so_far : array [visit]
        log p(visits so far).
    """

    def __init__(
        self,
        cells: CellScores,
        orders: Sequence[StageCells],
        noise: Noise,
        sequence: Ints,
        *,
        base: Floats,
        fraction: Floats,
        initial: Floats,
        starts: Ints,
        links: VisitLinks,
        elapsed: Floats,
        beam: Beam,
    ) -> None:
        self._starts, self._n_stages = starts, initial.shape[2]
        n_visits, n_nodes = len(base), self._n_stages + beam.splits
        kalman = _new_filter(noise, sequence, self._n_stages, n_nodes)
        within = np.empty((len(fraction), n_visits))
        self._subtypes: list[tuple[_Chain, _Lattice]] = []
        for c, order in enumerate(orders):
            chain = _Chain(starts, initial[c], links.matrices[c], links.gap, elapsed)
            lattice = _Lattice(
                size=np.empty(n_visits, np.int64),
                stage=np.zeros((n_visits, n_nodes), np.int64),
                predicted=np.zeros((n_visits, n_nodes)),
                filtered=np.zeros((n_visits, n_nodes)),
                target=np.empty((n_visits, len(order.row), n_nodes), np.int16),
            )
            _forward(cells, base, order, chain, beam, kalman, lattice, within[c])
            self._subtypes.append((chain, lattice))
        self.subtype, self.log_so_far = subtype_posterior(within, fraction)

    @property
    def log_likelihood(self) -> Floats:
        """[subject]: log p(all visits)."""
        return self.log_so_far[self._starts[1:] - 1]

    @cached_property
    def filtered(self) -> Floats:
        """[subtype, visit, stage]: P(subtype, stage | visits so far)."""
        within = [self._by_stage(lattice, lattice.filtered) for _, lattice in self._subtypes]
        return np.array(within) * self.subtype[:, :, None]

    @property
    def smoothed(self) -> Floats:
        """[subtype, visit, stage]: P(subtype, stage | all the subject's visits)."""
        last = np.repeat(self._starts[1:] - 1, np.diff(self._starts))
        return self._retrospect[0] * self.subtype[:, last, None]

    def viterbi(self) -> Ints:
        """[subtype, visit]: the most probable path of stages within each subtype."""
        return self._retrospect[1]

    @cached_property
    def _retrospect(self) -> tuple[Floats, Ints]:
        within, paths = [], np.empty(self.subtype.shape, np.int64)
        for (chain, lattice), path in zip(self._subtypes, paths, strict=True):
            smoothed, best = np.zeros((2, *lattice.filtered.shape))
            _backward(chain, lattice, smoothed, best, np.zeros_like(lattice.stage), path)
            within.append(self._by_stage(lattice, smoothed))
        return np.array(within), paths

    def _by_stage(self, lattice: _Lattice, probability: Floats) -> Floats:
        """[visit, stage], from [visit, node]."""
        n_visits, n_stages = len(probability), self._n_stages
        cell = lattice.stage + n_stages * np.arange(n_visits)[:, None]
        sums = np.bincount(cell.ravel(), probability.ravel(), n_visits * n_stages)
        return np.asarray(sums, float).reshape(n_visits, n_stages)


def _new_filter(noise: Noise, sequence: Ints, n_stages: int, n_nodes: int) -> _KalmanFilter:
    n_markers, n_factors = noise.passing.shape
    prior = np.eye(n_markers + n_factors)
    prior[:n_markers, :n_markers] = noise.lasting @ noise.lasting.T + np.diag(noise.offset**2)
    return _KalmanFilter(
        prior=prior,
        passing=np.ascontiguousarray(noise.passing),
        variance=noise.own**2,
        drift=noise.drift,
        sequence=sequence,
        covariance=np.empty_like(prior),
        mean=np.empty((len(prior), n_nodes)),
        earlier=np.empty((n_markers, n_nodes)),
        log_weight=np.empty(n_nodes),
        step=np.empty(n_nodes),
        lost=np.empty(n_nodes),
        column=np.empty(len(prior)),
        flow=np.empty((n_stages, n_nodes)),
        distance=np.empty((n_stages, n_nodes)),
        squares=np.empty(n_nodes),
        shares=np.empty(n_nodes),
        worst=np.empty(n_stages, np.int64),
    )


@lean_kernel
def _forward(
    cells: CellScores,
    base: Floats,
    order: StageCells,
    chain: _Chain,
    beam: Beam,
    kalman: _KalmanFilter,
    lattice: _Lattice,
    log_so_far: Floats,
) -> None:
    """Fill the lattice, and log_so_far[visit] with the log-likelihood of the visits so far."""
    n_markers, n_effects = len(kalman.variance), len(kalman.prior)
    for subject in range(len(chain.starts) - 1):
        so_far = 0.0
        for v in range(chain.starts[subject], chain.starts[subject + 1]):
            is_first, n_nodes = v == chain.starts[subject], 0
            if is_first:
                for k in range(len(order.row)):
                    if chain.initial[subject, k] > 0:
                        lattice.stage[v, n_nodes] = k
                        lattice.predicted[v, n_nodes] = chain.initial[subject, k]
                        n_nodes += 1
            else:
                _let_drift(order, chain.elapsed[v], kalman, lattice, v - 1)
                # A visit's further rows must merge no paths, or their number would matter.
                here = Beam(beam.splits, beam.tolerance if chain.elapsed[v] else 0.0)
                n_nodes = _choose_nodes(chain.matrices[chain.gap[v]], here, kalman, lattice, v)
                _merge_paths(kalman, lattice, v, n_nodes)
            lattice.size[v] = n_nodes
            n_kept = 0 if is_first else n_markers  # the other effects start afresh
            for e in range(n_effects):
                for f in range(n_kept if e < n_kept else 0, n_effects):
                    kalman.covariance[e, f] = kalman.prior[e, f]
                for node in range(0 if e < n_kept else n_nodes):
                    kalman.mean[e, node] = 0.0
            so_far += base[v] + _observe(cells, order, kalman, lattice, v)
            log_so_far[v] = so_far


@subroutine
def _let_drift(
    order: StageCells, time: float, kalman: _KalmanFilter, lattice: _Lattice, v: int
) -> None:
    """Move the lasting effects of the markers that are abnormal at each node of a visit."""
    for m in range(len(kalman.drift)):
        for node in range(lattice.size[v] if kalman.drift[m] else 0):
            if order.row[lattice.stage[v, node], m] > order.row[0, m]:
                kalman.mean[m, node] += kalman.drift[m] * time


@subroutine
def _choose_nodes(
    matrix: Floats, beam: Beam, kalman: _KalmanFilter, lattice: _Lattice, v: int
) -> int:
    """Give a later visit its nodes' stages and its `target`; returns how many nodes there are."""
    n_before, n_stages, n_nodes = lattice.size[v - 1], lattice.target.shape[1], 0
    flow, distance, worst = kalman.flow, kalman.distance, kalman.worst
    for m in range(len(kalman.earlier)):
        for i in range(n_before):
            kalman.earlier[m, i] = kalman.mean[m, i]
    for k in range(n_stages):
        worst[k] = 0
        for i in range(n_before):
            flow[k, i] = lattice.filtered[v - 1, i] * matrix[lattice.stage[v - 1, i], k]
            distance[k, i] = 1e300
            if flow[k, i] > flow[k, worst[k]]:
                worst[k] = i
        if flow[k, worst[k]] > 0:
            _split_off(kalman, lattice, v, k, n_nodes)
            n_nodes += 1
    for _ in range(beam.splits):
        stage, misfit = -1, beam.tolerance
        for k in range(n_stages):
            if flow[k, worst[k]] * distance[k, worst[k]] > misfit:
                stage, misfit = k, flow[k, worst[k]] * distance[k, worst[k]]
        if stage < 0:
            break
        _split_off(kalman, lattice, v, stage, n_nodes)
        n_nodes += 1
    return n_nodes


@subroutine
def _split_off(kalman: _KalmanFilter, lattice: _Lattice, v: int, k: int, node: int) -> None:
    """Start a node at the worst-described paths into stage k, and let nearer paths join it."""
    n_before, seed, squares = lattice.size[v - 1], kalman.worst[k], kalman.squares
    lattice.stage[v, node] = k
    for i in range(n_before):
        squares[i] = 0.0
    for m in kalman.sequence:
        centre, precision = kalman.earlier[m, seed], 1 / kalman.variance[m]
        for i in range(n_before):
            squares[i] += (kalman.earlier[m, i] - centre) ** 2 * precision
    misfit = 0.0
    for i in range(n_before):
        if squares[i] < kalman.distance[k, i]:
            kalman.distance[k, i], lattice.target[v, k, i] = squares[i], node
        if kalman.flow[k, i] * kalman.distance[k, i] > misfit:
            kalman.worst[k], misfit = i, kalman.flow[k, i] * kalman.distance[k, i]


@subroutine
def _merge_paths(kalman: _KalmanFilter, lattice: _Lattice, v: int, n_nodes: int) -> None:
    """Give each node the probability, and the mean lasting effects, of the paths that join it."""
    n_before, shares = lattice.size[v - 1], kalman.shares
    for node in range(n_nodes):
        k, total = lattice.stage[v, node], 0.0
        for i in range(n_before):
            shares[i] = kalman.flow[k, i] if lattice.target[v, k, i] == node else 0.0
            total += shares[i]
        lattice.predicted[v, node] = total
        for m in range(len(kalman.earlier)):
            weighted = 0.0
            for i in range(n_before):
                weighted += shares[i] * kalman.earlier[m, i]
            kalman.mean[m, node] = weighted / max(total, 1e-300)


@subroutine
def _observe(
    cells: CellScores, order: StageCells, kalman: _KalmanFilter, lattice: _Lattice, v: int
) -> float:
    """Take in a visit's cells, the exact ones first. Returns log p(visit | earlier visits)."""
    n_nodes, stage, log_weight = lattice.size[v], lattice.stage[v], kalman.log_weight
    for node in range(n_nodes):
        total = math.log(lattice.predicted[v, node])
        for m in range(len(kalman.variance)):
            total += cells.log_weight[v, order.row[stage[node], m]]
        log_weight[node] = total
    for kind in range(EXACT, RANGE + 1):
        for m in kalman.sequence:
            if cells.kind[v, m] != kind:
                continue
            sd = _predict_score(kalman, m, n_nodes)
            log_sd, lost = math.log(sd), 1.0
            for node in range(n_nodes):
                row = order.row[stage[node], m]
                expected = kalman.step[node] + order.mean[stage[node], m]
                shift = (cells.low[v, row] - expected) / sd
                if kind == EXACT:
                    log_weight[node] -= shift**2 / 2 + log_sd
                else:
                    high = (cells.high[v, row] - expected) / sd
                    log_mass, shift, kalman.lost[node] = truncated_normal(shift, high)
                    log_weight[node] += log_mass - cells.log_mass[v, row]
                kalman.step[node] = shift / sd
            if kind == RANGE:
                _normalise(log_weight, n_nodes, lattice.filtered[v])
                lost = 0.0
                for node in range(n_nodes):
                    lost += lattice.filtered[v, node] * kalman.lost[node]
            _update(kalman, n_nodes, lost / sd**2)
    return _normalise(log_weight, n_nodes, lattice.filtered[v])


@subroutine
def _predict_score(kalman: _KalmanFilter, m: int, n_nodes: int) -> float:
    """Fill `column` for marker m, and `step` with its expected scores. Returns their SD."""
    n_markers, n_factors = kalman.passing.shape
    for e in range(len(kalman.column)):
        kalman.column[e] = kalman.covariance[m, e]
    for node in range(n_nodes):
        kalman.step[node] = kalman.mean[m, node]
    for f in range(n_factors):
        loading = kalman.passing[m, f]
        for e in range(len(kalman.column)):
            kalman.column[e] += loading * kalman.covariance[n_markers + f, e]
        for node in range(n_nodes):
            kalman.step[node] += loading * kalman.mean[n_markers + f, node]
    variance = kalman.variance[m] + kalman.column[m]
    for f in range(n_factors):
        variance += kalman.passing[m, f] * kalman.column[n_markers + f]
    return math.sqrt(variance)


@subroutine
def _update(kalman: _KalmanFilter, n_nodes: int, curvature: float) -> None:
    for e in range(len(kalman.column)):
        along = kalman.column[e]
        for node in range(n_nodes):
            kalman.mean[e, node] += along * kalman.step[node]
        for f in range(len(kalman.column)):
            kalman.covariance[e, f] -= along * curvature * kalman.column[f]


@subroutine
def _normalise(log_weight: Floats, n_nodes: int, probability: Floats) -> float:
    """Fill `probability` with the weights' shares, and return the log of their sum."""
    top, total = -np.inf, 0.0
    for node in range(n_nodes):
        top = max(top, log_weight[node])
    for node in range(n_nodes):
        probability[node] = math.exp(log_weight[node] - top)
        total += probability[node]
    for node in range(n_nodes):
        probability[node] /= total
    return top + math.log(total)


@lean_kernel
def _backward(
    chain: _Chain, lattice: _Lattice, smoothed: Floats, best: Floats, source: Ints, path: Ints
) -> None:
    """Fill smoothed[visit, node], which starts at 0, and Viterbi's path[visit].

    best[visit, node], which starts at 0 too, is the share of the node that its likeliest path has;
    source[visit, node] is where that path came from.
    """
    n_stages = lattice.target.shape[1]
    for subject in range(len(chain.starts) - 1):
        first, last = chain.starts[subject], chain.starts[subject + 1] - 1
        for node in range(lattice.size[first]):
            best[first, node] = 1.0
        for v in range(first + 1, last + 1):
            for i in range(lattice.size[v - 1]):
                for k in range(lattice.stage[v - 1, i], n_stages):
                    node, share = _edge(chain, lattice, v, i, k)
                    if share * best[v - 1, i] > best[v, node]:
                        best[v, node], source[v, node] = share * best[v - 1, i], i
        end = 0
        for node in range(lattice.size[last]):
            smoothed[last, node] = lattice.filtered[last, node]
            if smoothed[last, node] * best[last, node] > smoothed[last, end] * best[last, end]:
                end = node
        for v in range(last, first, -1):
            path[v], end = lattice.stage[v, end], source[v, end]
            for i in range(lattice.size[v - 1]):
                for k in range(lattice.stage[v - 1, i], n_stages):
                    node, share = _edge(chain, lattice, v, i, k)
                    smoothed[v - 1, i] += share * smoothed[v, node]
        path[first] = lattice.stage[first, end]


@subroutine
def _edge(chain: _Chain, lattice: _Lattice, v: int, i: int, k: int) -> tuple[int, float]:
    """The node that node i of the visit before joins at stage k, and its share of that node."""
    flow = lattice.filtered[v - 1, i] * chain.matrices[chain.gap[v], lattice.stage[v - 1, i], k]
    if flow <= 0:
        return 0, 0.0
    node = lattice.target[v, k, i]
    return node, flow / lattice.predicted[v, node]
