"""Every statistical constant of the event models, in one object that is stored with the fit.

Tolerances and budgets of the algorithms are not here: they stand beside the code that they tune.
Nor are the priors that have no constant: the samplers' flat prior on the fractions, classic's
exponential prior on the sojourns, and `orders.log_prior_of_length`.
"""

from dataclasses import dataclass, field

from dpmstat.markers.priors import MarkerPriors
from dpmstat.serialise.tags import stored_as


@stored_as("EventPriors")
@dataclass(frozen=True, kw_only=True)
class EventPriors:
    """What an event model assumes before any data, and the thresholds by which it reports.

    A model file that lacks a field gets its default, so a default is the value that such files
    were fitted with and never changes. To fit with another, set it in `DEFAULT_PRIORS`.
    """

    markers: MarkerPriors = field(default_factory=MarkerPriors)
    """Of the emissions."""

    stage_count: float = 1.0
    """The Dirichlet count of each stage, for all but the controls."""
    most_stage_count: float = 24.0
    """The joint sampler learns that count for the stages after the first, between `stage_count`
    and this, under a prior that is flat in its logarithm. It does not with ties or time."""
    healthy_count: float = 1.0
    """What each control adds to the controls' count of stage 0, so that stage 0 means healthy and
    correlated markers cannot redefine it."""
    pinned_healthy_count: float = 1e6
    """The same where controls inform the markers only, which allows them no other stage."""
    early_case_count: float = 0.1
    """The controls' count for each stage after the first."""
    subtype_count: float = 1e-3
    """Subjects added to each subtype where fractions come from the inner stages alone."""

    most_factors: int = 4
    """Of the noise's passing factors, and of its lasting ones: one for every two markers."""
    least_loading: float = 0.05
    """The scale of the prior on the SD of a factor's loadings: an idle factor's are about this."""
    offset_sd: float = 0.6
    """Of the prior on each marker's loading on its own lasting offset."""
    fewest_anchoring: int = 20
    """With so many controls, the noise's mean correlation may not exceed theirs."""
    drift_sd: float = 1.0
    """Half the prior has a marker stay level after its event. In the other half its drift is
    half-normal, with a scale of so many SDs in the mean follow-up."""
    least_own_variance: float = 0.02
    """The share of a marker's noise that neither a factor nor its offset may explain. It bounds how
    much the difference of two near-copies, or of two visits, can say."""

    prior_stays: float = 1.0
    """Each rate is estimated as if so many more stays of the prior length had been seen."""
    most_prior_stays: float = 10.0
    """Under "pooled", the joint sampler learns that number for the stages after the first, up to
    this. The more alike their sojourns are, the more each borrows from the others."""
    pooled_follow_ups: float = 10.0
    """It learns the prior's length too, which is unlikely to be far over so many follow-ups."""
    shortest_sojourn: float = 1e-4
    """The least mean stay in a stage, in mean gaps between visits."""
    longest_sojourn: float = 1e6
    """The greatest."""
    widest_log_error: float = 7.0
    """The largest standard error of a log-sojourn: an interval that says nothing."""
    informed_stays: float = 1.0
    """A sojourn is *informed* if the data say more of it than so many observed stays would."""
    widest_duration: float = 5.0
    """In a joint fit none is, if the duration is over so many times the longest follow-up, and the
    ends of its interval differ by a larger factor too."""
    entry_information: float = 0.5
    """Prior information on the logit of each subtype and first stage, in those standard errors.
    It holds the cells in which nobody starts."""

    tie_probability: float = 0.5
    """Neighbouring events are reported as simultaneous if they are so in more of the draws."""
    length_quantile: float = 0.9
    """And the reported order has no more positions than this quantile of the draws'."""
    equal_fit: float = 1.05
    """A visit gets no subtype if the subtypes' likelihoods are all within this factor."""


DEFAULT_PRIORS = EventPriors(markers=MarkerPriors(thin_subjects=2.5))
"""What new fits use."""
