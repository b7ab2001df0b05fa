"""What the two methods have in common: their settings, their result, and what is asked of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpmstat.arrays import Floats, Ints
from dpmstat.events.estimate.mcmc import PosteriorSamples
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.estimate.timeline import Timeline
from dpmstat.events.model.noise import Noise
from dpmstat.events.model.parameters import Parameters
from dpmstat.events.model.priors import DEFAULT_PRIORS, EventPriors
from dpmstat.markers.marker_models import MarkerModel
from dpmstat.parallel.threads import SeededPool

SMALLER_SHARE = 8
"""By default the fits with fewer subtypes, made on the way, get this many times fewer samples."""


@dataclass(frozen=True, kw_only=True)
class EventOptions:
    """An estimator's settings, as the engine takes them."""

    joint: bool
    """Whether the method is joint, and not classic."""
    ties: bool = False
    timed: bool = False
    """Whether the estimator is a timeline, and so is given every visit."""
    fit_controls: bool = True
    n_subtypes: int = 1
    n_starts: int = 10
    n_samples: int | None = None
    sojourn_prior: float | str | None = "pooled"
    position: Ints | None = None
    """[subtype, event]: orders that are not to be searched for."""
    marker_models: tuple[MarkerModel, ...] | None = None
    """Markers that are not to be fitted."""
    priors: EventPriors = DEFAULT_PRIORS

    @property
    def rounds_stage(self) -> bool:
        """Whether the stage given to a visit is the one nearest its expected stage."""
        return self.joint


@dataclass(frozen=True, kw_only=True, eq=False)
class EventEstimate:
    """A finished fit. Subtypes run largest first, and stage weights are pooled over groups."""

    marker_models: tuple[MarkerModel, ...]
    noise: Noise | None
    """None where markers are independent given the stage, as in a classic fit."""
    parameters: Parameters
    log_likelihood: float
    serial_log_likelihood: float | None
    """Where ties were allowed: of the best fit without them."""
    samples: PosteriorSamples | None
    timeline: Timeline | None
    signal: Floats
    diagnostics: dict[str, float]
    converged: bool
    """False if EM ran out of rounds."""


@dataclass(frozen=True, eq=False)
class Estimator(ABC):
    """One method, set up for one cohort."""

    options: EventOptions
    problem: EventProblem
    first_model: Parameters
    """See `set_up`."""

    @abstractmethod
    def estimates(self, pool: SeededPool) -> Iterator[EventEstimate]:
        """The fits with 1, 2, ... subtypes; with fixed orders, only the last."""

    @abstractmethod
    def refit(self, fit: Parameters, seed: int, rng: np.random.Generator) -> Parameters:
        """A quick estimate for a resample, with its subtypes numbered as those of `fit`."""
