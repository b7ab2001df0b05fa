"""Checks of a fit, each with what to do when it fails."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from dpmstat.display.summary import Section
from dpmstat.display.text import count
from dpmstat.events.estimate.diagnostics import DISAGREEMENT, R_HAT_LIMIT
from dpmstat.results.base import Fit

_ENOUGH_SAMPLES = 200
_VERDICTS = {True: " (ok)", False: " (needs attention)", None: ""}


@dataclass(frozen=True)
class Check:
    name: str
    result: str
    passed: bool | None
    """None where there was nothing to judge."""
    problem: str
    """What a failure means."""
    remedy: str


def section(checks: Iterable[Check]) -> Section:
    listed = list(checks)
    return Section(
        "Checks",
        {c.name: c.result + _VERDICTS[c.passed] for c in listed},
        warnings=[f"{c.problem} {c.remedy}" for c in listed if c.passed not in (True, None)],
        guide={f"{c.name}, had it failed": f"{c.problem} {c.remedy}" for c in listed if c.passed},
    )


def convergence(fit: Fit) -> Iterator[Check]:
    """The checks that every model shares: of its search, its sampler and its bootstrap."""
    found = {name: value for name, value in fit.diagnostics.items() if not math.isnan(value)}
    if found.get("n_starts", 0) > 1 and "starts_at_best" in found:
        yield _search(found["starts_at_best"], found["n_starts"])
    if "half_samples" in found:
        yield _joint_sampler(found)
    elif found.get("n_samples"):
        yield from _sampler(found)
    if fit.resampled:
        yield _bootstrap(fit.resampled.n_resamples, fit.resampled.failures)


def heading(fit: Fit) -> Iterator[Section]:
    """The warning that heads the summary of a fit with more subtypes than its data support."""
    asked = len(fit.fractions)
    supported = int(fit.diagnostics.get("supported_subtypes", asked))
    if supported < asked:
        warning = (
            f"{asked} subtypes were asked for, but the data do not establish more than "
            f"{supported}. The others improve the fit no more than chance, or badly described "
            f"markers, would. Fit n_subtypes={supported}, or test on held-out subjects with "
            "choose_subtypes()."
        )
        yield Section("Too many subtypes", warnings=[warning])


def smallest_subtype(fit: Fit, least: int) -> Check:
    """By its share of the cohort, which counts the subjects who cannot be assigned too."""
    smallest = round(float(fit.fractions.min()) * fit.design.account.n_subjects)
    return Check(
        "Smallest subtype",
        f"about {count(smallest, 'subject')}",
        smallest >= least,
        f"The smallest subtype, of under {least} subjects, may be a cluster of outliers.",
        "Look at them, and test the number of subtypes with choose_subtypes().",
    )


def _search(at_best: float, starts: float) -> Check:
    return Check(
        "Search",
        f"{at_best:.0f} of {count(starts, 'start')} reached the best fit",
        at_best > 1,
        "Only one start reached the best fit, so a better one may exist.",
        "Raise n_starts, and see whether the result changes.",
    )


def _joint_sampler(found: dict[str, float]) -> Check:
    """It fails only under a stated `n_samples`: by default the intervals widen instead."""
    samples, r_hat = count(found["n_samples"], "sample"), found.get("r_hat", 1.0)
    result = f"R-hat {r_hat:.2f} after {samples}"
    if "r_hat" not in found:
        result = f"the chains agree on one order, in {samples}"
    elif found["half_samples"]:
        result = f"rival orders, so intervals also cover {found['half_samples']:.0f} half-cohorts"
    return Check(
        "Sampler",
        result,
        bool(found["half_samples"]) or r_hat <= DISAGREEMENT,
        f"The sampler's chains disagree (R-hat above {DISAGREEMENT}), so intervals may be short.",
        "Leave n_samples at its default, under which they widen by themselves.",
    )


def _sampler(found: dict[str, float]) -> Iterator[Check]:
    """Where the order never moved, only the log-likelihood can have been judged."""
    samples, unmoved = found["n_samples"], found.get("order_changes") == 0
    if "effective_samples" in found:
        yield _sample_size(found["effective_samples"], samples)
    if "r_hat" in found:
        yield _agreement(found["r_hat"], unmoved)
    else:
        never = f"not defined: the order never moved in {count(samples, 'sample')}"
        yield Check(
            "R-hat",
            never if unmoved else "not computed",
            False if samples < _ENOUGH_SAMPLES else None,
            "There are too few samples to tell whether the order is in doubt.",
            "Raise n_samples.",
        )


def _sample_size(effective: float, samples: float) -> Check:
    return Check(
        "Effective samples",
        f"{effective:,.0f} from {samples:,.0f}",
        effective >= _ENOUGH_SAMPLES,
        f"With under {_ENOUGH_SAMPLES} effective samples, the intervals are rough.",
        "Raise n_samples.",
    )


def _agreement(r_hat: float, unmoved: bool) -> Check:
    value = f"{r_hat:.3f}" + ", of the log-likelihood alone: the order never moved" * unmoved
    return Check(
        "R-hat",
        "infinite: the chains are stuck at different orders" if math.isinf(r_hat) else value,
        r_hat <= R_HAT_LIMIT,
        f"The sampler's chains disagree (R-hat above {R_HAT_LIMIT}).",
        "Raise n_samples or fit fewer subtypes, and take intervals from bootstrap().",
    )


def _bootstrap(n_resamples: int, failures: tuple[str, ...]) -> Check:
    causes = "".join(f" Commonest cause: {why}." for why, _ in Counter(failures).most_common(1))
    return Check(
        "Bootstrap",
        f"{n_resamples - len(failures):,} of {count(n_resamples, 'resample')} fitted",
        not failures,
        f"Failed resamples are left out, which can narrow the intervals.{causes}",
        "Merge rare levels, or drop sparse markers and covariates.",
    )
