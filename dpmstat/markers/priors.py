"""The statistical constants of the marker models: `EventPriors.markers`."""

import math
from typing import NamedTuple

from dpmstat.serialise.tags import stored_as


@stored_as("MarkerPriors")
class MarkerPriors(NamedTuple):
    """What is assumed of a marker before its data are seen. A named tuple, for kernels to read.

    The defaults are fixed, as those of `EventPriors` are.
    """

    effect: float = 2.0
    """Abnormal is expected this many SDs from normal. A KDE's rarer level gets a subject there."""
    effect_sd: float = 1.0
    """Joint: the scale of the prior on that distance."""
    effect_degrees: float = 4.0
    """That prior is Student's t with these degrees of freedom, to allow very clean markers."""
    ordinal_decay: float = math.log(9.0)
    """Classic: the fall in log-probability with each level that a reading is off."""
    stray_subjects: float = 0.5
    """The most subjects of the wrong level that a KDE is given at each end, to keep odds finite."""
    thin_subjects: float = 1.0
    """Spread over the whole axis of a KDE, for the tails that top-coding takes away."""
    least_bandwidth: float = 0.5
    """Of a KDE, in steps of its grid."""
    least_sd_in_steps: float = 0.4
    """No component is narrower than this share of the step between a score's values."""
    least_sd_share: float = 0.02
    """Nor than this share of the SD of all values."""
    least_sd_at_ceiling: float = 0.5
    """Nor than this, times that SD, times the share of values that equal the commonest."""
    fence: float = 8.0
    """In fitting, values count as no farther from the centre than so many of the grid's scales:
    13 SDs or so."""
    not_normal: float = 13.28
    """A bare marker takes KDE if its two components' Jarque-Bera statistics sum to more: the 1%
    point of chi-squared on four degrees of freedom."""
    least_weight: float = 0.1
    """The smallest share of abnormal values in a classic mixture (Firth et al. 2020)."""
    most_weight: float = 0.9
    """The largest."""
    least_drifting_effect: float = 1.0
    """Joint: a marker may drift only if that distance is at least this. Otherwise an event could be
    no more than the start of a slow drift, which visits can hardly date."""
    normal_mean_sd: float = 5.0
    """Joint: the SD of the vague prior on the normal level's mean. Warped values have mean 0 and
    SD 1."""
    normal_spread_sd: float = 1.5
    """Joint: the same for the log of its SD."""
    spread_ratio_sd: float = 0.35
    """Joint: the SD of the prior on the log of the ratio of the two levels' SDs."""
    least_bend: float = 0.1
    """Joint: the scale of the prior on how much a warp's log-slope changes at a knot. Its tail is
    heavy, so a warp bends as far as the data ask, and for Gaussian levels stays nearly straight."""
    axis_evidence: float = 4.0
    """Joint: the log-likelihood that a skewed marker's axis must gain over the raw values."""
    subjects_per_piece: int = 40
    """Joint: a warp has knots at quantiles, about so many subjects apart."""
    most_pieces: int = 10
    """But they make no more pieces than this."""
    coarse_share: float = 0.04
    """Joint: a value that is this share of a marker's, such as a floor, stands for a range."""
    reading_sd: float = 0.39
    """Joint: an ordinal reading is its level plus Gaussian noise, rounded. This is the prior median
    of the noise's SD, at which a tenth of readings are off in each direction."""
    reading_sd_spread: float = 0.4
    """The SD of the prior on its logarithm."""
    widest_reading_sd: float = 0.6
    """Its upper bound, which with `most_reading_bias` keeps the true level the likeliest."""
    reading_bias_sd: float = 0.25
    """The SD of the prior on the noise's mean at each level."""
    most_reading_bias: float = 0.3
    """The bound on that mean, toward another level."""
    stray_reading: float = 0.01
    """Joint: with over two levels, a reading may also be any level at random. This is the prior
    median of that chance."""
    stray_reading_spread: float = 1.5
    """The SD of the prior on its logarithm."""
    most_stray_reading: float = 0.2
    """Its upper bound."""
    fewest_labelled: int = 3
    """Controls, and cases, from which a mixture can be started."""
