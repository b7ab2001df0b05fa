"""A chain that starts at the truth stays in the posterior: `benchmarks.calibration`, briefly."""

from dataclasses import replace

import pytest

from benchmarks.calibration import DESIGNS, invariance
from benchmarks.calibration_model import PRIORS

LIMIT = 4.0
"""Of each of about a hundred z."""


@pytest.mark.parametrize("design", DESIGNS)
def test_the_sampler_keeps_the_joint_distribution(design):
    z = invariance(DESIGNS[design], 200, 30, seed=0)["z"]
    assert z.notna().all() and z.abs().max() < LIMIT


def test_wrong_priors_are_found_out():
    markers = PRIORS.markers._replace(effect=3.5)
    wrong = replace(PRIORS, markers=markers, least_loading=0.02)
    found = invariance(DESIGNS["timeline"], 200, 30, seed=0, assumed=wrong)
    assert {"effect", "correlation"} <= {*found.query("z.abs() > @LIMIT")["quantity"]}
