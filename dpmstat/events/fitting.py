"""The way in: from a cohort and some options to the estimator that fits them."""

from dpmstat.data.cohort import Cohort, Marker
from dpmstat.events.estimate import set_up
from dpmstat.events.estimate.classic import ClassicEstimator
from dpmstat.events.estimate.estimator import Estimator, EventOptions
from dpmstat.events.estimate.joint import JointEstimator
from dpmstat.events.estimate.problem import EventProblem
from dpmstat.events.model.layout import layout_of
from dpmstat.markers.classic import classic_models


class EventFitter:
    """One cohort, set up for fitting.

    Parameters
    ----------
    markers : tuple of Marker
        What the formula says of each.
    cohort : Cohort
        The visits to fit: one a subject, or for a timeline all.
    labelled : Cohort
        Holds the visits that represent the controls and cases, for classic mixtures.
    options : EventOptions

    Attributes
    ----------
    everyone, cohort : Cohort
        The visits given; and those of the subjects that are fitted, which may leave out controls.
    estimator : Estimator
    """

    def __init__(
        self, markers: tuple[Marker, ...], cohort: Cohort, labelled: Cohort, options: EventOptions
    ) -> None:
        self.markers, self.options, self.everyone = markers, options, cohort
        self.cohort = cohort if options.fit_controls else set_up.without_controls(cohort)
        priors, models = options.priors, options.marker_models
        self.estimator: Estimator
        if options.joint:
            joint, features, first = set_up.joint(
                markers, models, cohort, options.fit_controls, priors
            )
            problem = EventProblem(features, priors, True, options.ties, options.sojourn_prior)
            self.estimator = JointEstimator(options, problem, first, joint, self.cohort)
        else:
            models = models or classic_models(markers, labelled, priors.markers)
            features, first = set_up.classic(layout_of(markers), models, self.cohort, priors)
            problem = EventProblem(features, priors, False, options.ties, options.sojourn_prior)
            self.estimator = ClassicEstimator(options, problem, first, models)
