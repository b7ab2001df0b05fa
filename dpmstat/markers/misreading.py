"""How often one value of a marker points to another level than the true one."""

import numpy as np
from scipy.special import ndtr, softmax

from dpmstat.arrays import Floats
from dpmstat.markers.grid import SIZE
from dpmstat.markers.marker_models import (
    GaussianMixture,
    Given,
    KernelMixture,
    MarkerModel,
    Ordinal,
    WarpedMixture,
    ZScore,
)

_SCORES = np.linspace(-6, 6, 240)
"""Where each of two Gaussians is cut into bins."""


def misreading(model: MarkerModel) -> float:
    """The chance of a wrong reading, averaged over the true levels.

    A continuous value is read as the level under which it is likelier, so the chance is half the
    overlap of the two densities. Z-scores and the user's own likelihoods have no reading: NaN.
    """
    if isinstance(model, ZScore | Given):
        return np.nan
    if isinstance(model, Ordinal):
        return float(1 - model.probability.diagonal().mean())
    return float(_binned(model).min(axis=0).sum() / 2)


def _binned(model: GaussianMixture | KernelMixture | WarpedMixture) -> Floats:
    """[level, bin]: probabilities."""
    if isinstance(model, WarpedMixture):
        warp, fine = model.warp, _cuts(model.parts)
        fine = fine[~warp.is_coarse[np.searchsorted(warp.warped, fine)]]
        cuts = np.sort(np.r_[-np.inf, warp.warped, fine, np.inf])
        return np.asarray(np.diff(ndtr((cuts - model.parts[:, :1]) / model.parts[:, 1:])))
    if isinstance(model, KernelMixture):
        grid = model.grid
        cuts = grid.centre + grid.scale * np.sinh(np.linspace(grid.low, grid.high, 4 * SIZE))
    else:
        cuts = _cuts(np.array([model.normal, model.abnormal]))
    middle, width = (cuts[1:] + cuts[:-1]) / 2, np.abs(np.diff(cuts))
    return np.asarray(softmax(model.log_likelihood(middle) + np.log(width), axis=1))


def _cuts(parts: Floats) -> Floats:
    """From parts[level, (mean, SD)]; rising."""
    return np.unique(parts[:, :1] + parts[:, 1:] * _SCORES)
