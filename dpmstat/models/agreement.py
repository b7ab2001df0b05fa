"""How far two fits of one model agree: on the orders of events, and on who has which subtype."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from dpmstat.arrays import Floats
from dpmstat.models.base import Model


def positions_of(model: Model) -> Floats:
    """[subtype, event], the events in the order of their names."""
    table = model.events_.pivot(index="subtype", columns="event", values="position")
    return table.to_numpy(float)


def order_agreement(positions: Sequence[Floats]) -> float:
    """Mean Kendall's tau-b over pairs of fits, their subtypes matched one to one."""
    signs = [np.sign(p[:, :, None] - p[:, None, :]).reshape(len(p), -1) for p in positions]
    units = [s / np.maximum(np.linalg.norm(s, axis=1, keepdims=True), 1) for s in signs]
    taus = (one @ other.T for one, other in combinations(units, 2))
    mean = np.mean([tau[linear_sum_assignment(-tau)].mean() for tau in taus])
    return round(float(mean), 9) + 0.0  # so that a zero is neither 1e-17 nor -0


def subtypes_of(model: Model, data: pd.DataFrame) -> Floats:
    """[row]: its subtype, or NaN where the model gives it none."""
    return model.predict(data)["subtype"].to_numpy(float, na_value=np.nan)


def assignment_agreement(one: Floats, other: Floats) -> float:
    """The adjusted Rand index of two fits' `subtypes_of`, over the rows that have one in both."""
    both = ~np.isnan(one + other)
    return float(adjusted_rand_score(one[both], other[both])) if both.sum() > 1 else np.nan
