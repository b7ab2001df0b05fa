"""The cross-sectional event models."""

from typing import Any

from dpmstat.models.base import Formula, Labels
from dpmstat.models.event_base import EventModel, FittedMarkers
from dpmstat.models.subtype_table import SubtypeModel


class _CrossSectional(EventModel):
    baseline_window: float | None

    def _preparation(self) -> dict[str, Any]:
        return {"visits": "baseline", "baseline_window": self.baseline_window, **self._reuse()}


class EBM(_CrossSectional):
    """The event-based model: the order in which markers turn abnormal.

    Each marker has one event, or one for each of its levels or thresholds, and a subject at stage k
    has had the first k events (Firth et al. 2020; with simultaneous events, Parker et al. 2022).
    One visit a subject is enough, since subjects at different stages together show the order.

    Parameters
    ----------
    formula : str or list of str
        The markers and, after ``~``, the covariates to adjust them for, as in ``"log(tau) +
        ordinal(cdr) ~ age + sex"``. A list gives groups of markers their own covariates.
    subject : str, optional
        The column of subjects' identifiers. With it, each subject's first visit is fitted; without
        it, each row is a subject.
    time : str, optional
        The column of visit times, in any unit, or of dates, which become years.
    diagnosis : str, optional
        The column of diagnoses. It informs the fit, and is never read by `predict`.
    control : str, number or list, optional
        The label or labels of controls, on whom covariate effects and z-scores are estimated. A
        control has such a label at every labelled visit.
    case : str, number or list, optional
        The label or labels of cases. Cases against controls show which way each marker worsens.
        Visits with other labels, or none, are fitted too.
    method : {"joint", "classic"}, default "joint"
        "joint" fits the markers' distributions, their correlated noise, the weights of the stages
        and the order together. "classic" is the papers' estimator, which fits the markers first,
        freezes them, and takes them to be independent.
    simultaneous : bool, default False
        Whether several events may share a position in the order.
    order : list, optional
        Fix the order and fit the rest: the events' names from first to last, with a nested list for
        a simultaneous group. With several subtypes, one such list for each.
    markers : pandas.DataFrame, optional
        The `markers_` of another fitted event model, whose adjustment and distributions are reused
        unchanged.
    fit_controls : bool, default True
        With False, controls shape the markers' distributions but not the order.
    baseline_window : float, optional
        Take each marker's first value within this time of the first visit, for studies that measure
        markers on different days.
    n_starts : int, default 10
        Random starts of the search for the best fit.
    n_samples : int, optional
        Proposals of the Markov chain that gives the order's uncertainty. By default a joint fit
        samples until its chains converge, within a budget, and a classic fit takes a number that
        suits the problem. 0 gives a quick estimate, without intervals for positions.
    random_state : int or None, default 0
        The seed. One seed gives one result, whatever `n_jobs` is.
    n_jobs : int or None, default -1
        The number of cores to use; -1 is all of them.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one in a terminal or notebook.

    Attributes
    ----------
    events_ : pandas.DataFrame
        A row for each subtype and event, in order: its `position`, with a 95% interval, and its
        `meaning` in the table's values, such as "grade reaches 4".
    positions_ : pandas.DataFrame
        The `probability` of each event at each position.
    ties_ : pandas.DataFrame
        The `probability` that each two events are simultaneous.
    stages_ : pandas.DataFrame
        The weight of each stage, which `predict` and `score` take as its prior.
    markers_ : pandas.DataFrame
        A row for each marker: its `kind`, which way is `worse`, how often it was `observed`, its
        `separation` and `misreading` rate, the shares of its noise that are `shared` with other
        markers and `lasting`, and whether it is `informative`.
    correlations_ : pandas.DataFrame
        The `correlation` of each two markers' noise within a stage, both counted towards worse.
    fractions_ : numpy.ndarray
        The share of each subtype, largest first.
    log_likelihood_ : float
        The log-likelihood of the training cohort, with all its constants.
    submodels_ : list
        The fitted models with one subtype, two, and so on, up to one fewer than this one.
    diagnostics_ : dict
        How many starts found the best fit, whether a classic fit's EM converged and, after
        sampling, the effective sample size and R-hat.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> model = dpm.EBM(
    ...     "tau + Ab_42 + MMP10", diagnosis="Class", control="Control", case="Impaired"
    ... ).fit(dpm.datasets.load_csf())
    >>> sorted(model.events_["event"])
    ['Ab_42', 'MMP10', 'tau']
    """

    def __init__(
        self,
        formula: Formula,
        *,
        subject: str | None = None,
        time: str | None = None,
        diagnosis: str | None = None,
        control: Labels = None,
        case: Labels = None,
        method: str = "joint",
        simultaneous: bool = False,
        order: Any = None,
        markers: FittedMarkers | None = None,
        fit_controls: bool = True,
        baseline_window: float | None = None,
        n_starts: int = 10,
        n_samples: int | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    @property
    def _averages(self) -> bool:
        return self.method == "joint"


class SuStaIn(_CrossSectional, SubtypeModel):
    """Subtype and stage inference: several orders of events, each with its share of subjects.

    Subtypes are found by splitting one at a time (Young et al. 2018), for any mix of continuous,
    ordinal and z-score markers (de Jonge et al. 2026). Predictions are averaged over the sampler's
    draws.

    Parameters
    ----------
    formula : str or list of str
        The markers and, after ``~``, the covariates to adjust them for, as in ``"log(tau) +
        ordinal(cdr) ~ age + sex"``. A list gives groups of markers their own covariates.
    n_subtypes : int, default 2
        The number of subtypes. Every smaller number is fitted on the way, and kept in `submodels_`.
        `choose_subtypes` says how many the data support.
    subject : str, optional
        The column of subjects' identifiers. With it, each subject's first visit is fitted; without
        it, each row is a subject.
    time : str, optional
        The column of visit times, in any unit, or of dates, which become years.
    diagnosis : str, optional
        The column of diagnoses. It informs the fit, and is never read by `predict`.
    control : str, number or list, optional
        The label or labels of controls, on whom covariate effects and z-scores are estimated. A
        control has such a label at every labelled visit.
    case : str, number or list, optional
        The label or labels of cases. Cases against controls show which way each marker worsens.
        Visits with other labels, or none, are fitted too.
    method : {"joint", "classic"}, default "joint"
        "joint" fits the markers' distributions, their correlated noise, the weights of the stages
        and the order together. "classic" is the papers' estimator, which fits the markers first,
        freezes them, and takes them to be independent.
    simultaneous : bool, default False
        Whether several events may share a position in the order.
    order : list, optional
        Fix the order and fit the rest: the events' names from first to last, with a nested list for
        a simultaneous group. With several subtypes, one such list for each.
    markers : pandas.DataFrame, optional
        The `markers_` of another fitted event model, whose adjustment and distributions are reused
        unchanged.
    fit_controls : bool, default True
        With False, controls shape the markers' distributions but not the order.
    baseline_window : float, optional
        Take each marker's first value within this time of the first visit, for studies that measure
        markers on different days.
    n_starts : int, default 25
        Random starts of the search, for each split.
    n_samples : int, optional
        Proposals of the Markov chain that gives the order's uncertainty. By default a joint fit
        samples until its chains converge, within a budget, and a classic fit takes a number that
        suits the problem. 0 gives a quick estimate, without intervals for positions.
    random_state : int or None, default 0
        The seed. One seed gives one result, whatever `n_jobs` is.
    n_jobs : int or None, default -1
        The number of cores to use; -1 is all of them.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one in a terminal or notebook.

    Attributes
    ----------
    events_ : pandas.DataFrame
        A row for each subtype and event, in order: its `position`, with a 95% interval, and its
        `meaning` in the table's values, such as "grade reaches 4".
    positions_ : pandas.DataFrame
        The `probability` of each event at each position.
    ties_ : pandas.DataFrame
        The `probability` that each two events are simultaneous.
    stages_ : pandas.DataFrame
        The weight of each stage, which `predict` and `score` take as its prior.
    markers_ : pandas.DataFrame
        A row for each marker: its `kind`, which way is `worse`, how often it was `observed`, its
        `separation` and `misreading` rate, the shares of its noise that are `shared` with other
        markers and `lasting`, and whether it is `informative`.
    correlations_ : pandas.DataFrame
        The `correlation` of each two markers' noise within a stage, both counted towards worse.
    fractions_ : numpy.ndarray
        The share of each subtype, largest first.
    log_likelihood_ : float
        The log-likelihood of the training cohort, with all its constants.
    submodels_ : list
        The fitted models with one subtype, two, and so on, up to one fewer than this one.
    diagnostics_ : dict
        How many starts found the best fit, whether a classic fit's EM converged and, after
        sampling, the effective sample size and R-hat.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.cohort(200, binary=4, subtypes=2, random_state=0)
    >>> model = dpm.SuStaIn(sim.formula, **sim.roles, n_starts=2, n_samples=0).fit(sim.data)
    >>> model.events_.groupby("subtype").size().tolist()
    [4, 4]
    """

    def __init__(
        self,
        formula: Formula,
        *,
        n_subtypes: int = 2,
        subject: str | None = None,
        time: str | None = None,
        diagnosis: str | None = None,
        control: Labels = None,
        case: Labels = None,
        method: str = "joint",
        simultaneous: bool = False,
        order: Any = None,
        markers: FittedMarkers | None = None,
        fit_controls: bool = True,
        baseline_window: float | None = None,
        n_starts: int = 25,
        n_samples: int | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    @property
    def _averages(self) -> bool:
        return True
