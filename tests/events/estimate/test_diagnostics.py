"""R-hat and effective samples: against ArviZ, and on chains that do not move."""

import json
from pathlib import Path

import numpy as np
import pytest

from dpmstat.events.estimate.diagnostics import chain_diagnostics, mixing

ARVIZ = json.loads(Path(__file__).with_name("arviz_values.json").read_text())["cases"]


def held(*orders, n_draws=100):
    """position[chain, draw, subtype, event] of chains that each stay at an order."""
    return np.repeat(np.array(orders, np.int16)[:, None, None], n_draws, axis=1)


@pytest.mark.parametrize("name", ARVIZ)
def test_values_equal_arviz(name):
    known = ARVIZ[name]
    found = mixing(np.array(known["draws"]))
    assert found == pytest.approx((known["r_hat"], known["ess_bulk"]), rel=1e-9)


def test_chains_stuck_at_one_order_have_no_diagnostics():
    found = chain_diagnostics(held(*[[1, 2, 3]] * 4), [np.full((4, 100), -7.3)])
    assert np.isnan([found["r_hat"], found["effective_samples"]]).all()
    assert found["order_changes"] == 0


def test_chains_stuck_at_different_orders_disagree_without_bound():
    found = chain_diagnostics(held([1, 2, 3], [1, 2, 3], [1, 2, 3], [2, 1, 3]), [])
    assert (found["r_hat"], found["order_changes"]) == (np.inf, 0)
    assert found["effective_samples"] < 8


def test_the_worst_quantity_is_reported_and_constant_ones_are_passed_over():
    moving, trace = (np.array(ARVIZ[name]["draws"]) for name in ("positions", "one chain wide"))
    position = np.stack([np.full_like(moving, 9), moving], axis=-1)[:, :, None]
    assert chain_diagnostics(position, [trace]) == pytest.approx(
        {
            "r_hat": ARVIZ["one chain wide"]["r_hat"],
            "effective_samples": ARVIZ["positions"]["ess_bulk"],
            "order_changes": np.count_nonzero(np.diff(moving)),
        }
    )
