"""Whether the joint sampler draws from its posterior, with learned markers and correlated noise.

Each replicate draws the parameters from the sampler's priors, and a small cohort from those.

invariance: the joint-distribution test of Geweke (2004), on independent replicates. The truth is a
draw from the posterior, so a chain that starts there must keep its distribution, however slowly it
mixes. Each z compares the later draws with the truth, and should be standard normal: in a
quantity's location, in its spread, and in how it goes with a summary of the data.

ranks: simulation-based calibration (Talts et al. 2018). The chain starts from a first guess, so
this tests its mixing too. The truth's rank among the draws should be uniform.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import chisquare, rankdata

from benchmarks import study
from benchmarks.calibration_model import (
    COARSE_PIECES,
    KNOTS,
    N_EVENTS,
    PRIOR_SOJOURN,
    PRIORS,
    SHARES,
    Z_AT,
    Z_TOP,
    Course,
    Design,
    World,
    draw_course,
    draw_world,
    warped_knots,
)
from dpmstat.arrays import Floats
from dpmstat.data.cohort import Cohort, Marker
from dpmstat.events.estimate.joint_chains import JointSampler
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.model.emissions import Emissions
from dpmstat.events.model.features import features_of
from dpmstat.events.model.layout import layout_of
from dpmstat.events.model.orders import existing_stages
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import EventPriors
from dpmstat.events.model.stage_prior import DirichletStagePrior
from dpmstat.events.model.transitions import SojournPrior, Transitions
from dpmstat.events.sampler import state
from dpmstat.events.sampler.chain import JointChain, JointDraw
from dpmstat.events.sampler.joint_markers import JointMarkers
from dpmstat.events.sampler.margins import write_scores
from dpmstat.markers.classic import stated_model
from dpmstat.markers.marker_models import MarkerModel, Warp, WarpedMixture
from dpmstat.parallel.threads import SeededPool

DESIGNS = {
    "one visit": Design(("continuous", "score", "grade", "continuous"), 40, n_controls=10),
    "ties": Design(("continuous", "score", "sign", "zscore"), 30, n_controls=8, ties=True),
    "two subtypes": Design(("continuous", "continuous", "grade"), 40, n_subtypes=2),
    "timeline": Design(("continuous", "score", "sign", "grade"), 20, n_visits=3),
    "timeline, ties and two subtypes": Design(
        ("continuous", "continuous", "zscore"), 20, n_visits=4, n_subtypes=2, ties=True
    ),
}
Quantities = dict[str, Floats]
_RANK_DRAWS = 39


def _marker(name: str, kind: str) -> tuple[Marker, MarkerModel]:
    """With its first guess."""
    if kind in COARSE_PIECES:
        warp = Warp(
            sign=1,
            knots=KNOTS,
            warped=warped_knots(np.zeros(len(KNOTS) - 1)),
            is_coarse=np.isin(np.arange(len(SHARES)), COARSE_PIECES[kind]),
            reach=(1.0, 1.0),
        )
        return Marker(name=name, kind="auto"), WarpedMixture(
            warp, np.array([[0, 1.0], [2, 1]]), 0.5
        )
    if kind == "zscore":
        marker = Marker(name=name, kind="zscore", at=(Z_AT,), max=Z_TOP, mean=0, sd=1)
    else:
        marker = Marker(name=name, kind="ordinal", levels=tuple("abc"[: N_EVENTS[kind] + 1]))
    return marker, stated_model(marker, PRIORS.markers)


def sampler_for(design: Design, values: Floats, priors: EventPriors) -> JointSampler:
    """For a cohort with values[marker, visit]."""
    subject, time = design.visits()
    markers, models = zip(*(_marker(f"m{m}", k) for m, k in enumerate(design.markers)), strict=True)
    starts, nobody = np.r_[0, np.bincount(subject).cumsum()], np.zeros(len(time), bool)
    cohort = Cohort(
        values=tuple(values), rows=np.arange(len(time)), starts=starts, time=time,
        subjects=np.arange(design.n_subjects), labels=nobody, is_control=nobody, is_case=nobody,
    )  # fmt: skip
    features = features_of(layout_of(markers), models, cohort.values, starts, time)
    problem = EventProblem(
        replace(features, group=design.group), priors, True, design.ties, PRIOR_SOJOURN
    )
    learned = tuple(kind != "zscore" for kind in design.markers)
    return JointSampler(problem, JointMarkers(markers, models, learned, cohort), SeededPool(0))


def chain_at(design: Design, sampler: JointSampler, course: Course) -> JointChain:
    """With the first guesses of the markers. A score's ranges are integrated over, and a
    continuous marker's filled in, whatever their shares in this cohort."""
    position, priors = course.position, sampler.problem.priors
    exists, prior = existing_stages(position), SojournPrior(PRIOR_SOJOURN, priors.prior_stays)
    start = Parameters(
        Emissions(sampler.problem.layout, position),
        DirichletStagePrior(course.fraction, course.weights, exists, course.concentration, priors),
        Transitions.under(position, course.sojourn, prior) if design.timed else None,
    )
    chain = sampler.chain_at(start)
    for m, kind in enumerate(design.markers):
        if kind in COARSE_PIECES:
            chain.state.margins.share[m] = SHARES
            chain.state.cells.reading[m] = state.COARSE if kind == "score" else state.POINT
    return chain


def chain_at_truth(design: Design, sampler: JointSampler, world: World) -> JointChain:
    """With every parameter, and all that is hidden and that a sweep reads, at its true value."""
    chain, packed = chain_at(design, sampler, world.course), sampler.problem.packed
    cells, margins, effects, _, scratch = chain.state
    visits, loadings = packed.visits, world.loadings
    subjects = design.visits()[0][visits[packed.blocks.starts[:-1]]]
    hidden = world.passing.T[:, visits], world.lasting.T[:, subjects]
    effects.values.flat, effects.loading[:] = np.concatenate(hidden, axis=None), loadings.loading
    effects.loading_sd[:], effects.drift[:] = loadings.loading_sd, loadings.drift
    effects.own[:] = np.sqrt(1 - (loadings.loading**2).sum(axis=1))
    for m, margin in world.margins.items():
        rows, n_knots = slice(*cells.first_row[m : m + 2]), len(margin.knots)
        margins.mean[rows], margins.sd[rows] = margin.mean, margin.sd
        margins.knots[m, :n_knots], margins.bend[m] = margin.knots, margin.bend
        margins.stray[m], margins.drifts[rows.start] = margin.stray, loadings.drift[m] > 0
        if margin.log_slope is not None:
            margins.log_slope[m, 1:n_knots] = margin.log_slope
        piece = np.searchsorted(margin.knots, world.latent[m])
        start, rise = np.r_[margin.knots[0], margin.knots], np.r_[1, np.diff(margin.knots), 1]
        place = (world.latent[m] - start[piece]) / rise[piece] * ~np.isnan(world.values[m])
        margins.place.reshape(-1, *visits.shape)[m] = place[visits]
        write_scores(cells, margins, scratch, m)
    return chain


def quantities(design: Design, sampler: JointSampler, draw: JointDraw) -> Quantities:
    """What is tested. None depends on how subtypes or factors are numbered."""
    kinds, first_row, parameters = design.markers, sampler.markers.first_row, draw.parameters
    knots, mean, sd, stray = draw.margins
    is_warped = np.isin(kinds, list(COARSE_PIECES))
    normal, ordinal = first_row[:-1][is_warped], first_row[:-1][np.isin(kinds, ["sign", "grade"])]
    factors, fraction = np.hstack([draw.passing, draw.lasting]), parameters.fraction
    found = {
        "position": parameters.position.mean(axis=0),
        "effect": (mean[normal + 1] - mean[normal]) / np.hypot(sd[normal], sd[normal + 1]),
        "normal mean": mean[normal],
        "spread": np.r_[sd[normal], sd[normal + 1]],
        "warp": np.diff(knots[is_warped, : len(KNOTS)])[:, 1::2].ravel(),
        "misreading": np.r_[sd[ordinal], mean[ordinal], mean[ordinal + 1], stray[stray > 0]],
        "correlation": (factors @ factors.T)[np.triu_indices(len(kinds), 1)],
        "first stage's weight": fraction @ parameters.stage_prior.weights[:, :, 0],
    }
    if design.n_subtypes > 1:
        found["largest fraction"] = fraction.max(keepdims=True)
    if design.ties:
        found["number of stages"] = parameters.n_stages.mean(keepdims=True)
    if parameters.transitions is not None:
        sojourn = parameters.transitions.sojourn
        before_each = np.take_along_axis(sojourn, parameters.position - 1, axis=1)
        found["sojourn"] = np.log(before_each).mean(axis=0)
        found["lasting share"] = (draw.lasting**2).sum(axis=1) + draw.offset**2
        found["drift"] = draw.drift[is_warped]
    elif not design.ties:
        found["stage count"] = parameters.stage_prior.concentration[0, 1:2]
    return found


def summaries(design: Design, values: Floats) -> Quantities:
    """Of the data, each like the quantity of its name. A sampler that ignored the data would keep
    every quantity's distribution, but not how it goes with these."""
    seen, is_warped = ~np.isnan(values), np.isin(design.markers, list(COARSE_PIECES))
    mean = np.nansum(values, axis=1) / seen.sum(axis=1)
    centred = np.nan_to_num(values - mean[:, None])
    scaled = centred / np.sqrt((centred**2).sum(axis=1, keepdims=True) + 1e-9)
    found = {
        "position": mean[design.marker_of],
        "effect": centred.std(axis=1)[is_warped],
        "normal mean": mean[is_warped],
        "correlation": (scaled @ scaled.T)[np.triu_indices(len(values), 1)],
    }
    if design.timed:
        follows = np.diff(design.visits()[0]) == 0
        change = np.nansum(np.diff(values)[:, follows], axis=1)
        found["lasting share"] = (scaled[:, 1:] * scaled[:, :-1]) @ follows
        found["sojourn"], found["drift"] = change[design.marker_of], change[is_warped]
    return found


def _stacked(each: list[Quantities]) -> Quantities:
    return {name: np.array([one[name] for one in each]) for name in each[0]}


def _centred_ranks(values: Floats) -> Floats:
    """Of values[..., component], among all of that component."""
    flat = values.reshape(-1, values.shape[-1]).round(10)
    return np.asarray((rankdata(flat, axis=0) - 0.5) / len(flat) - 0.5).reshape(values.shape)


def invariance(
    design: Design, n_replicates: int, n_sweeps: int, seed: int, assumed: EventPriors = PRIORS
) -> pd.DataFrame:
    """A z for each quantity, component and test. The sampler has the `assumed` priors."""
    rng, drawn, summarised = np.random.default_rng(seed), [], []
    for _ in study.counted(range(n_replicates)):
        world = draw_world(design, PRIORS, rng)
        sampler = sampler_for(design, world.values, assumed)
        chain = chain_at_truth(design, sampler, world)
        truth = chain.draw
        run = chain.run(3, n_sweeps // 3, sampler.moves(truth.parameters, design.ties), rng)
        drawn.append(_stacked([quantities(design, sampler, d) for d in (truth, *run.draws)]))
        summarised.append(summaries(design, world.values))
    rows, data = [], _stacked(summarised)
    for name, values in _stacked(drawn).items():
        if not values.size:
            continue
        ranks = _centred_ranks(values)
        tests = {"location": ranks, "spread": ranks**2}
        if name in data:
            tests["with the data"] = ranks * _centred_ranks(data[name])[:, None]
        for test, statistic in tests.items():
            change = statistic[:, 1:].mean(axis=1) - statistic[:, 0]
            z = change.mean(axis=0) / change.std(axis=0, ddof=1) * np.sqrt(n_replicates)
            rows += [{"quantity": name, "test": test, "z": each} for each in z]
    return pd.DataFrame(rows)


def rank_calibration(design: Design, n_replicates: int, every: int, seed: int) -> pd.DataFrame:
    """For each quantity and component: how often its 90% interval holds the truth, and the p-value
    of a chi-squared test of its ranks, among draws `every` sweeps apart."""
    rng, ranked = np.random.default_rng(seed), []
    for _ in study.counted(range(n_replicates)):
        world = draw_world(design, PRIORS, rng)
        sampler = sampler_for(design, world.values, PRIORS)
        truth = chain_at_truth(design, sampler, world).draw
        chain = chain_at(design, sampler, draw_course(design, PRIORS, rng))
        moves = sampler.moves(truth.parameters, design.ties)
        chain.run(1, 8 * every, moves, rng)
        draws = truth, *chain.run(_RANK_DRAWS, every, moves, rng).draws
        each = _stacked([quantities(design, sampler, draw) for draw in draws])
        untied = {name: x + 1e-9 * rng.random(x.shape) for name, x in each.items()}
        ranked.append({name: (x[1:] < x[0]).sum(axis=0) for name, x in untied.items()})
    return pd.DataFrame(
        {
            "quantity": name,
            "coverage": np.mean((ranks >= 2) & (ranks <= _RANK_DRAWS - 2)),
            "p": chisquare(np.bincount(ranks // 4, minlength=10)).pvalue,
        }
        for name, components in _stacked(ranked).items()
        for ranks in components.T
    )


def show_invariance(options: study.Options) -> None:
    rows = []
    for name in options.designs:
        found = invariance(DESIGNS[name], 5 * options.cohorts, 60, options.seed)
        worst = found.loc[found["z"].abs().idxmax()]
        rows.append(
            {
                "design": name,
                "tests": len(found),
                "RMS z": np.sqrt((found["z"] ** 2).mean()),
                "largest z": worst["z"],
                "in": f"{worst['quantity']}, {worst['test']}",
            }
        )
    study.show(pd.DataFrame(rows), f"Chains from the truth: {5 * options.cohorts} cohorts each")


def show_ranks(options: study.Options) -> None:
    for name in options.designs:
        found = rank_calibration(DESIGNS[name], options.cohorts, options.every, options.seed)
        columns = {"tests": ("p", "size"), "90% coverage": ("coverage", "mean")}
        table = found.groupby("quantity", sort=False).agg(**columns, **{"least p": ("p", "min")})
        study.show(table.reset_index(), f"Ranks, {name}: {options.cohorts} cohorts")


PARTS = {"invariance": show_invariance, "ranks": show_ranks}

if __name__ == "__main__":
    parser = study.parser(__doc__, cohorts=400, parts=PARTS)
    parser.add_argument("--designs", nargs="+", choices=list(DESIGNS), default=list(DESIGNS))
    parser.add_argument("--every", type=int, default=25, help="sweeps between ranked draws")
    study.run_parts(parser, PARTS)
