"""An event model in words: its findings, and a methods paragraph."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dpmstat.display.events import facts, noise
from dpmstat.display.text import count, listing
from dpmstat.results.events import EventFit

_REFERENCES = {
    "de Jonge et al. 2026": "Disease progression and subtype modeling for combined discrete and "
    "continuous input data. IEEE 23rd International Symposium on Biomedical Imaging; "
    "arXiv:2602.22018.",
    "Firth et al. 2020": "Sequences of cognitive decline in typical Alzheimer's disease and "
    "posterior cortical atrophy estimated using a novel event-based model of disease progression. "
    "Alzheimer's & Dementia 16, 965-973.",
    "Fonteijn et al. 2012": "An event-based model for disease progression and its application in "
    "familial Alzheimer's disease and Huntington's disease. NeuroImage 60, 1880-1889.",
    "Parker et al. 2022": "bioRxiv preprint, doi:10.1101/2022.07.10.499471.",
    "Wijeratne et al. 2023": "The temporal event-based model: learning event timelines in "
    "progressive diseases. Imaging Neuroscience 1, doi:10.1162/imag_a_00010.",
    "Young et al. 2018": "Uncovering the heterogeneity and temporal complexity of "
    "neurodegenerative diseases with Subtype and Stage Inference. Nature Communications 9, 4273.",
}
_KINDS = {
    "gmm": "a Gaussian mixture",
    "kde": "a kernel density mixture (Firth et al. 2020)",
    "warped": "a Gaussian mixture on a learned, monotonic transformation of the scale",
    "ordinal": "ordinal levels with misreading",
    "zscore": "piecewise linear z-scores (Young et al. 2018)",
    "likelihood": "likelihoods supplied with the data",
}
_TOLD_IN_FULL = 8


def findings(fit: EventFit) -> list[str]:
    told = [*_subtypes(fit)]
    for order in facts.orders(fit):
        told.append(
            " ".join([_sequence(fit, order), *_duration(fit, order), *_certainty(fit, order)])
        )
    return [*told, *_staging(fit), *noise.in_words(fit), _CAUTION]


_CAUTION = (
    "An event is the point at which a marker becomes detectably abnormal. A more sensitive marker "
    "comes earlier, so the order is not proof of cause."
)


def _subtypes(fit: EventFit) -> Iterator[str]:
    if len(fit.fractions) > 1:
        shares = listing((f"{share:.0%}" for share in fit.fractions), 50)
        yield f"The {len(fit.fractions)} subtypes that were asked for hold {shares} of the cohort."


def _sequence(fit: EventFit, order: pd.DataFrame) -> str:
    steps = [listing(step) + " together" * (len(step) > 1) for step in facts.steps(order)]
    where = f"In subtype {order['subtype'].iloc[0]}, the" if len(fit.fractions) > 1 else "The"
    which = "order, as given," if fit.uncertainty == "fixed" else "estimated order"
    if len(steps) > _TOLD_IN_FULL:
        first, last = ", then ".join(steps[:4]), ", then ".join(steps[-2:])
        return f"{where} {which} begins: {first}. It ends: {last}."
    return f"{where} {which} is: {', then '.join(steps)}."


def _duration(fit: EventFit, order: pd.DataFrame) -> Iterator[str]:
    if fit.timeline is not None and not fit.timeline.is_supported:
        yield "The follow-up cannot support a timeline: too few events were seen to happen in it."
    elif fit.timeline is not None and order["position"].max() > 1:
        yield f"On average, the last event follows the first by {facts.duration(fit, order)}."


def _certainty(fit: EventFit, order: pd.DataFrame) -> Iterator[str]:
    if not facts.is_sampled(fit):
        return
    width = order["position_upper"] - order["position_lower"]
    loose = order["meaning"][width > max(1, order["position"].max() / 3)]
    if len(loose):
        yield f"The position is uncertain for: {listing(loose, 5)}."
    else:
        yield f"No event's 95% interval spans more than {count(width.max() + 1, 'position')}."


def _staging(fit: EventFit) -> Iterator[str]:
    roles = fit.design.roles
    counts = [facts.stage_counts(fit, group) for group in (roles.control, roles.case)]
    if (auc := facts.case_control_auc(fit)) is None or not all(n.any() for n in counts):
        return
    control, case = (np.searchsorted(np.cumsum(n), n.sum() / 2) for n in counts)
    yield (
        f"Stage counts the steps that have happened, from 0 to {fit.position.max()}. In the "
        f"training data the median control is at stage {control} and the median case at stage "
        f"{case} (AUC {auc:.2f}; expect less in new data)."
    )


def methods(fit: EventFit) -> tuple[str, list[str]]:
    sentences = [*_model(fit), *_markers(fit), *_estimation(fit), *_intervals(fit)]
    text = " ".join(sentences)
    return text, [f"{key}. {title}" for key, title in _REFERENCES.items() if key in text]


def _model(fit: EventFit) -> Iterator[str]:
    account, timed = fit.design.account, fit.timeline is not None
    model = (
        "temporal event-based model (Wijeratne et al. 2023)"
        if timed
        else "event-based model (Fonteijn et al. 2012)"
    )
    visits = f"{count(account.n_visits, 'visit')} of" if timed else "one visit from each of"
    subjects = count(account.n_subjects, "subject")
    yield f"The {model} was fitted to {visits} {subjects}, using dpmstat {fit.version}."
    if timed:
        yield "Stages followed a continuous-time Markov chain that advances one stage at a time."
    if len(fit.fractions) > 1:
        own = "order and pace" if timed else "order"
        yield f"It had {len(fit.fractions)} subtypes, each with its own {own} (Young et al. 2018)."
    if fit.settings.get("simultaneous"):
        yield "Events were allowed to be simultaneous (Parker et al. 2022)."


def _markers(fit: EventFit) -> Iterator[str]:
    groups = fit.marker_table().groupby("kind", sort=False)["marker"]
    kinds = [f"{_KINDS[str(kind)]} for {listing(names, 12)}" for kind, names in groups]
    mixed = len(kinds) > 1 and bool({"zscore", "ordinal"} & groups.groups.keys())
    yield f"Markers were modelled by {'; '.join(kinds)}."
    if mixed:
        yield "The marker types shared one likelihood (de Jonge et al. 2026)."
    yield from noise.method(fit)
    if fit.settings.get("markers"):
        yield "Their distributions came, unchanged, from a model of another cohort."
    pairs = list(zip(fit.design.markers, fit.design.readings, strict=True))
    for index, predictors in enumerate(fit.design.covariates):
        adjusted = listing((m.name for m, reading in pairs if reading.covariates == index), 12)
        yield f"Adjusted for {predictors.text}, as estimated on the controls: {adjusted}."
    yield "Missing values were left out of the likelihood, not imputed."


def _estimation(fit: EventFit) -> Iterator[str]:
    if fit.settings.get("method") == "joint":
        yield "Marker distributions, stage weights and order were estimated jointly."
    else:
        yield "Marker distributions were fitted first and then held fixed."
    if not fit.settings.get("fit_controls", True):
        yield "Controls informed the marker distributions only."
    if fit.timeline is not None and fit.timeline.prior_sojourn is not None:
        centre = facts.length(fit, fit.timeline.prior_sojourn)
        yield f"Each stage's mean duration had a weak prior centred on {centre}."
    if fit.uncertainty == "fixed":
        yield "The order was fixed in advance."
    elif starts := fit.diagnostics.get("n_starts"):
        yield f"The order was searched for from {count(starts, 'starting point')}."


def _intervals(fit: EventFit) -> Iterator[str]:
    if fit.resampled:
        times = "; those of time are bias-corrected and accelerated" * (fit.timeline is not None)
        resamples = count(fit.resampled.n_resamples, "bootstrap resample")
        yield f"95% intervals come from {resamples} of subjects{times}."
        return
    if fit.uncertainty == "sampler":
        steps = count(fit.diagnostics["n_samples"], "Markov chain Monte Carlo step")
        yield f"95% intervals of position come from {steps}."
    if fit.diagnostics.get("half_samples"):
        yield "As the chains disagreed, draws from random halves of the cohort were pooled in."
    if facts.has_posterior_times(fit):
        yield "95% intervals of time are quantiles of the posterior."
    elif fit.timeline is not None:
        yield "95% intervals of time assume that order, and allow for correlation within subjects."
