"""The joint method's whole model, priors and all, as a simulator in plain NumPy.

It shares no arithmetic with the sampler. What a fit takes from the data is here fixed beforehand:
each warp's knots and the shares of its pieces, the visits, and the length of the sojourns' prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from dpmstat.arrays import Floats, Ints
from dpmstat.events.model.priors import EventPriors
from dpmstat.markers.priors import MarkerPriors

PRIORS = EventPriors(
    markers=MarkerPriors(
        stray_reading=0.05, normal_mean_sd=0.5, normal_spread_sd=0.3, least_bend=0.25
    ),
    least_loading=0.2,
)
"""The defaults, but values fall among the knots, readings stray, and warps and loadings vary."""
KNOTS = np.array([-2.0, -0.8, 0.0, 0.6, 1.5, 3.0, 4.5])
SHARES = np.array([0.02, 0.16, 0.32, 0.26, 0.17, 0.05, 0.01, 0.01])
COARSE_PIECES = {"continuous": [0, 2, 7], "score": [0, 1, 2, 3, 5, 7]}
N_EVENTS = {"continuous": 1, "score": 1, "sign": 1, "grade": 2, "zscore": 1}
"""Of each kind of marker. A sign and a grade are ordinal."""
Z_AT, Z_TOP = 1.0, 3.0
PRIOR_SOJOURN = 1.5
MISSING = 0.15


@dataclass(frozen=True)
class Design:
    """What is known before any draw."""

    markers: tuple[str, ...]
    n_subjects: int
    n_controls: int = 0
    n_visits: int = 1
    """The most; every fourth subject misses the last."""
    n_subtypes: int = 1
    ties: bool = False

    @property
    def timed(self) -> bool:
        return self.n_visits > 1

    @property
    def marker_of(self) -> Ints:
        """[event]"""
        return np.repeat(np.arange(len(self.markers)), [N_EVENTS[kind] for kind in self.markers])

    @property
    def group(self) -> Ints:
        """[subject]: 1 for a control."""
        return (np.arange(self.n_subjects) < self.n_controls).astype(np.int64)

    def visits(self) -> tuple[Ints, Floats]:
        """[visit]: its subject, and its time. The gaps are uneven."""
        gaps = np.random.default_rng(0).uniform(0.4, 1.6, (self.n_subjects, self.n_visits))
        is_kept = np.ones(gaps.shape, bool)
        is_kept[::4, -1] = not self.timed
        return np.nonzero(is_kept)[0], (gaps.cumsum(axis=1) - gaps[:, :1])[is_kept]


@dataclass(frozen=True)
class Course:
    position: Ints
    """[subtype, event]"""
    fraction: Floats
    concentration: Floats
    """[group, (first, inner, last stage)]"""
    weights: Floats
    """[subtype, group, stage]"""
    sojourn: Floats
    """[subtype, stage]"""


@dataclass(frozen=True)
class Margin:
    """A learned marker. Its levels are Gaussians on a scale that has these knots."""

    knots: Floats
    mean: Floats
    sd: Floats
    log_slope: Floats | None = None
    bend: float = 0.0
    stray: float = 0.0


@dataclass(frozen=True)
class Loadings:
    loading: Floats
    """[marker, source]: passing factors, and in a timeline lasting ones and the own offset."""
    loading_sd: Floats
    n_passing: int
    drift: Floats


@dataclass(frozen=True)
class World:
    """A draw of the parameters, of all that is hidden, and of the data."""

    course: Course
    margins: dict[int, Margin]
    loadings: Loadings
    passing: Floats
    """[visit, factor]"""
    lasting: Floats
    """[subject, lasting factor or marker's offset]"""
    latent: Floats
    """[marker, visit]: on the warped scale."""
    values: Floats
    """[marker, visit]"""


def draw_order(design: Design, rng: np.random.Generator) -> Ints:
    """With ties every number of positions is as likely, before levels are made to rise."""
    marker_of = design.marker_of
    n_events = len(marker_of)
    while True:
        position = rng.permutation(n_events)
        if design.ties:
            length = rng.integers(n_events) + 1
            tried = rng.integers(length, size=(2000, n_events))
            position = tried[(tried[:, :, None] == np.arange(length)).any(axis=1).all(axis=1)][0]
        if (np.diff(position)[np.diff(marker_of) == 0] > 0).all():
            return position + 1


def draw_course(design: Design, priors: EventPriors, rng: np.random.Generator) -> Course:
    position = np.array([draw_order(design, rng) for _ in range(design.n_subtypes)])
    count = later = priors.stage_count
    if not (design.timed or design.ties):
        later = count * (priors.most_stage_count / count) ** rng.random()
    healthy, early = count + priors.healthy_count * design.n_controls, priors.early_case_count
    concentration = np.array([[count, later, later], [healthy, early, early]])
    concentration = concentration[: design.group.max() + 1]
    shape = design.n_subtypes, position.shape[1] + 1
    stays = priors.prior_stays
    sojourn = stays * PRIOR_SOJOURN / rng.standard_gamma(stays, shape)
    weights = np.zeros((shape[0], len(concentration), shape[1]))
    for c, last in enumerate(position.max(axis=1)):
        sojourn[c, last] = rng.exponential(PRIOR_SOJOURN)  # never left, but moves may split it
        for g, counts in enumerate(concentration):
            weights[c, g, : last + 1] = rng.dirichlet(np.repeat(counts, [1, last - 1, 1])) + 1e-30
    return Course(position, rng.dirichlet(np.ones(shape[0])), concentration, weights, sojourn)


def warped_knots(log_slope: Floats) -> Floats:
    """From log_slope[inner piece]; the middles of the pieces get mean 0 and SD 1."""
    knots = np.r_[0, np.cumsum(np.diff(KNOTS) * np.exp(log_slope - log_slope.max()))]
    middle = np.convolve(np.r_[knots[0], knots, knots[-1]], [0.5, 0.5], "valid")
    mean = SHARES @ middle
    return np.asarray((knots - mean) / np.sqrt(SHARES @ (middle - mean) ** 2))


def draw_warped(priors: MarkerPriors, rng: np.random.Generator) -> Margin:
    bend = priors.least_bend / np.sqrt(rng.standard_exponential())
    log_slope = np.r_[0, rng.normal(0, bend, len(KNOTS) - 2).cumsum()]
    sd = np.exp(rng.normal(0, [priors.normal_spread_sd, priors.spread_ratio_sd]).cumsum())
    effect = 0.0
    while effect <= 0:
        effect = priors.effect + priors.effect_sd * rng.standard_t(priors.effect_degrees)
    mean = rng.normal(0, priors.normal_mean_sd) + np.array([0, effect * np.sqrt(sd @ sd / 2)])
    return Margin(warped_knots(log_slope), mean, sd, log_slope, bend)


def draw_ordinal(n_levels: int, priors: MarkerPriors, rng: np.random.Generator) -> Margin:
    while True:
        sd = priors.reading_sd * np.exp(rng.normal(0, priors.reading_sd_spread))
        bias = rng.normal(0, priors.reading_bias_sd, n_levels)
        stray = priors.stray_reading * np.exp(rng.normal(0, priors.stray_reading_spread))
        if (
            sd <= priors.widest_reading_sd
            and stray <= priors.most_stray_reading
            and max(*bias[:-1], *-bias[1:]) <= priors.most_reading_bias
        ):
            levels = np.arange(n_levels)
            return Margin(
                levels[1:] - 0.5, levels + bias, np.full(n_levels, sd), stray=stray * (n_levels > 2)
            )


def draw_loadings(design: Design, priors: EventPriors, rng: np.random.Generator) -> Loadings:
    """The bounds on the variances cut the joint prior of the loadings and their SDs."""
    n_markers, timed = len(design.markers), design.timed
    n_passing = min(n_markers // 2, priors.most_factors)
    n_factors = n_passing * (1 + timed)
    is_allowed = np.zeros(1, bool)
    while not is_allowed.any():
        sd = np.full((100, 1, n_factors + timed), priors.offset_sd)
        sd[..., :n_factors] = priors.least_loading / np.abs(rng.normal(size=(100, 1, n_factors)))
        loading = sd * rng.normal(size=(100, n_markers, sd.shape[2]))
        is_allowed = ((loading**2).sum(axis=2) <= 1 - priors.least_own_variance).all(axis=1)
    drift = np.zeros(n_markers)
    if timed:
        subject, time = design.visits()
        follow_up = time[np.diff(subject, append=-1) != 0].mean()
        drifts = np.isin(design.markers, list(COARSE_PIECES)) & (rng.random(n_markers) < 0.5)
        drift = drifts * np.abs(rng.normal(0, priors.drift_sd / follow_up, n_markers))
    first = is_allowed.argmax()
    return Loadings(loading[first], sd[first, 0], n_passing, drift)


def draw_stages(design: Design, course: Course, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """[visit]: its subtype and stage."""
    subject, time = design.visits()
    subtype = rng.choice(design.n_subtypes, design.n_subjects, p=course.fraction)
    below = course.weights[subtype, design.group].cumsum(axis=1)
    entry = (below < rng.random((design.n_subjects, 1)) * below[:, -1:]).sum(axis=1)
    stays = rng.exponential(course.sojourn[subtype]) * (np.arange(below.shape[1]) >= entry[:, None])
    stage = (stays.cumsum(axis=1)[subject] <= time[:, None]).sum(axis=1)
    return subtype[subject], np.minimum(stage, course.position.max(axis=1)[subtype[subject]])


def draw_world(design: Design, priors: EventPriors, rng: np.random.Generator) -> World:
    course, loadings = draw_course(design, priors, rng), draw_loadings(design, priors, rng)
    (subject, time), (subtype, stage) = design.visits(), draw_stages(design, course, rng)
    loading, n_passing, n_markers = loadings.loading, loadings.n_passing, len(design.markers)
    passing = rng.normal(size=(len(time), n_passing))
    lasting = rng.normal(size=(design.n_subjects, (n_passing + n_markers) * design.timed))
    own = np.sqrt(1 - (loading**2).sum(axis=1, keepdims=True))
    score = loading[:, :n_passing] @ passing.T + own * rng.normal(size=(n_markers, len(time)))
    if design.timed:
        score += loading[:, n_passing:-1] @ lasting[subject, :n_passing].T
        score += loading[:, -1:] * lasting[subject, n_passing:].T
    margins, (latent, values) = {}, np.zeros((2, *score.shape))
    for m, kind in enumerate(design.markers):
        own_positions = course.position[subtype][:, design.marker_of == m]
        level = (own_positions <= stage[:, None]).sum(axis=1)
        if kind == "zscore":
            for c, order in enumerate(course.position):
                path = [0, *order[design.marker_of == m], order.max() + 1], [0, Z_AT, Z_TOP]
                ends = np.interp([stage, stage + 1], *path)
                values[m] += (subtype == c) * (ends.mean(axis=0) + score[m])
        elif kind in COARSE_PIECES:
            margin = margins[m] = draw_warped(priors.markers, rng)
            effect = np.diff(margin.mean)[0] / np.sqrt(margin.sd @ margin.sd / 2)
            if loadings.drift[m] and effect <= priors.markers.least_drifting_effect:
                return draw_world(design, priors, rng)  # the bound cuts their joint prior
            onset = np.full(design.n_subjects, time.max())
            np.minimum.at(onset, subject[level == 1], time[level == 1])
            drifted = score[m] + loadings.drift[m] * level * (time - onset[subject])
            latent[m] = margin.mean[level] + margin.sd[level] * drifted
            values[m] = np.interp(latent[m], margin.knots, KNOTS, KNOTS[0] - 1, KNOTS[-1] + 1)
            piece = np.searchsorted(KNOTS, values[m])
            middle = np.convolve(np.r_[KNOTS[0] - 1, KNOTS, KNOTS[-1] + 1], [0.5, 0.5], "valid")
            values[m] = np.where(np.isin(piece, COARSE_PIECES[kind]), middle[piece], values[m])
        else:
            margin = margins[m] = draw_ordinal(N_EVENTS[kind] + 1, priors.markers, rng)
            rounded = ndtr((margin.knots - margin.mean[level, None]) / margin.sd[level, None])
            at_random = (margin.knots + 0.5) / len(margin.mean)
            below = (1 - margin.stray) * rounded + margin.stray * at_random
            values[m] = (below < ndtr(score[m])[:, None]).sum(axis=1)
    values[rng.random(values.shape) < MISSING] = np.nan
    return World(course, margins, loadings, passing, lasting, latent, values)
