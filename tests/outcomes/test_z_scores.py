"""The mean z-score, against the same arithmetic by hand."""

import numpy as np
import pandas as pd
import pytest

import dpmstat as dpm
from dpmstat.models.base import design_of
from dpmstat.outcomes.z_scores import mean_z_score

RNG = np.random.default_rng(0)
ILL = np.arange(120) % 2
DATA = pd.DataFrame(
    {
        "dx": np.where(ILL, "AD", "CN"),
        "rises": 50 + 10 * (RNG.normal(size=120) + 2 * ILL),
        "falls": RNG.normal(size=120) - 2 * ILL,
        "sign": ILL * (RNG.random(120) < 0.7),
    }
)
TRAINING, NEW = DATA[:80], DATA[80:].sample(frac=1, random_state=0)
ROLES = {"diagnosis": "dx", "control": "CN", "case": "AD"}


def by_hand(column, sample):
    return (NEW[column] - sample[column].mean()) / sample[column].std()


def test_markers_are_turned_and_scaled_by_the_training_controls_and_gaps_skipped():
    design = design_of(dpm.EBM("rises + falls + sign", **ROLES), TRAINING)
    controls = TRAINING.query("dx == 'CN'")
    # No control has the sign, so everyone scales it.
    scores = [by_hand("rises", controls), -by_hand("falls", controls), by_hand("sign", TRAINING)]
    expected, new = pd.concat(scores, axis=1), NEW.astype({"sign": float})
    for table in (expected, new):
        table.loc[NEW.index[:3], "rises"] = np.nan
        table.loc[NEW.index[0], ["falls", "sign"]] = np.nan
    found = mean_z_score(design, TRAINING, new)
    assert found == pytest.approx(expected.mean(axis=1).to_numpy(), nan_ok=True)


def test_without_controls_all_training_subjects_give_the_scale():
    model = dpm.EBM('marker(rises, worse="higher") + marker(falls, worse="lower")')
    found = mean_z_score(design_of(model, TRAINING), TRAINING, NEW)
    assert found == pytest.approx((by_hand("rises", TRAINING) - by_hand("falls", TRAINING)) / 2)
