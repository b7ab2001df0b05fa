"""A chain whose markers are held, and the arrays of its subjects in the cohort's order."""

import numpy as np

from dpmstat.events.kernels.packing import PackedFeatures
from dpmstat.events.model.features import features_of
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.sampler.chain import JointChain, Moves
from dpmstat.events.sampler.joint_markers import JointMarkers


def held_chain(truth, cohort, seed=0):
    """At the true parameters but for the noise; and [slab, lane], the visit there or -1."""
    layout = truth.parameters.emissions.layout
    features = features_of(layout, truth.models, cohort.values, cohort.starts, cohort.time)
    packed, rng = PackedFeatures(features), np.random.default_rng(seed)
    markers = JointMarkers(truth.markers, truth.models, (False,) * len(truth.markers), cohort)
    return JointChain(markers, packed, EventPriors(), truth.parameters, False, rng), packed.visits


def by_visit(rows, visits):
    """From rows[..., slab, lane]."""
    return rows[..., visits >= 0][..., visits[visits >= 0].argsort()]


def one_sweep(chain):
    """At fixed orders. Returns the log-likelihood at which it began."""
    return chain.run(1, 1, Moves(0, 0), np.random.default_rng(0)).record.log_likelihood[0]
