"""The arrays of one chain. Those of subjects are rows of 64 lanes, as in `kernels.packing`."""

from typing import NamedTuple

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.events.kernels.likelihood import ForwardLanes
from dpmstat.events.sampler.anchor import Anchor
from dpmstat.markers.priors import MarkerPriors

NO_SCORES, POINT, COARSE = range(3)
"""How a marker's cells are read. The first is for the user's own likelihoods. A coarse marker's
ranges are integrated over. A point marker's are filled in by a draw, and then taken as exact."""

HELD, WARPED, ORDINAL = range(3)
"""Whether a marker's model is given or, if it is learned, its family."""

UNBOUNDED = 30.0
"""Stands for the infinite end of a range of scores."""


class Cells(NamedTuple):
    """The normal scores of all values. A *row* is a level of a marker; a z-score has one."""

    reading: Ints
    """[marker]: NO_SCORES, POINT or COARSE."""
    first_row: Ints
    """[marker + 1]"""
    block_of: Ints
    """[slab]"""
    seen: Floats
    """[marker * slab, lane]: 1 where there is a value."""
    low: Floats
    """[row * slab, lane]: the least score that the value may have."""
    high: Floats
    """The greatest."""
    point: Floats
    """Of a point marker: the score, or the draw from its range."""
    height: Floats
    """Where a value is exact, the log of d score / d value, less what all levels share."""


class Margins(NamedTuple):
    """The learned markers' models. A value is cut into a piece of a warp, and a place in that.

    An ordinal's piece is its reading.
    """

    family: Ints
    """[marker]: HELD, WARPED or ORDINAL."""
    piece: Ints
    """[marker * slab, lane]"""
    place: Floats
    """[marker * slab, lane]: the share of the piece that lies below the value; in the outer two,
    the distance from the knot on the warped scale. In a coarse piece it is drawn."""
    n_knots: Ints
    """[marker]: one fewer than its pieces."""
    is_coarse: Bools
    """[marker, piece]"""
    share: Floats
    """[marker, piece]: of the values."""
    width: Floats
    """[marker, piece]: before warping."""
    log_slope: Floats
    """[marker, piece]: of the warp, up to a constant."""
    bend: Floats
    """[marker]: the prior SD of its change at a knot; 0 for a warp that is held straight."""
    knots: Floats
    """[marker, knot]: on the warped scale."""
    mean: Floats
    """[row]: of that level's Gaussian, on the warped scale."""
    sd: Floats
    stray: Floats
    """[marker]: the chance that an ordinal's reading is any level at random."""
    drifts: Bools
    """[row]: of a normal level, whether its marker's drift is above 0."""
    is_stated: Bools
    """[row]: whether the formula gives its mean and SD."""
    priors: MarkerPriors


class Effects(NamedTuple):
    """The noise. Its *sources* are the passing factors, the lasting ones, and then own offsets."""

    n_passing: int
    n_factors: int
    """Passing and lasting."""
    values: Floats
    """[row, lane]: standard normals; see `sources.row_of`."""
    loading: Floats
    """[marker, source]. Without time there is no column for offsets."""
    own: Floats
    """[marker]: the SD that is left."""
    loading_sd: Floats
    """[source]: of the prior on its loadings."""
    drift: Floats
    """[marker]: as in `Noise`."""
    drift_sd: Floats
    """[marker]: of the prior on a drift that is not 0. Where this is 0, the drift is held."""
    may_drift: Bools
    """[marker]: whether its event is large enough for that."""
    since: Floats
    """[marker * slab, lane]: time since the first visit at which the marker was abnormal."""
    anchor: Anchor
    anchored: Floats
    """[factor + 1]: working space for its weighted sums of loadings, and the sum that it bounds."""
    least_loading: float
    """This and the next are as in `EventPriors`."""
    least_own_variance: float


class Paths(NamedTuple):
    """Each subject's subtype and stages, and what they imply."""

    subtype: Floats
    """[block, lane]"""
    state: Ints
    """[slab, lane]: subtype * stages + stage."""
    level: Ints
    """[marker, state]: 0 for a z-score."""
    z_mean: Floats
    """[marker, state]: 0 for any other marker."""
    score: Floats
    """[marker * slab, lane]: each value's normal score there, with ranges filled in by a draw."""
    group_share: Floats
    """[group]: of the subjects."""
    occupancy: Floats
    """[subtype, group, stage]: how many subjects start there."""
    stays: Floats
    """[(time in, jumps from), subtype, stage]"""


class Scratch(NamedTuple):
    """Working space, of which no step reads what another has left."""

    rows: Floats
    """[row, lane]: a few, for moving between scalars and lanes."""
    many_rows: Floats
    """[row, lane]: enough for a marker's residuals, a lattice's paths, or a precision matrix."""
    sums: Floats
    """[level, piece, statistic]"""
    numbers: Floats
    """[3, as many as there are stages or pieces]"""
    cuts: Floats
    """[level, reading + 1]: see `ordinals`."""
    by_block: Floats
    """[3 * block, lane]: see `leaps`."""
    by_marker: Floats
    """[7, marker]: see `refitting`."""
    forward: ForwardLanes
    """With room for its history."""


class ChainState(NamedTuple):
    """All of the above."""

    cells: Cells
    margins: Margins
    effects: Effects
    paths: Paths
    scratch: Scratch
