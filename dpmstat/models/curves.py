"""The curve models: GPPM and DP-MoSt."""

from collections.abc import Iterator

from dpmstat.curves.fitting import CurveFitter, Fitted
from dpmstat.models.base import Formula, Labels
from dpmstat.models.curve_base import CurveModel
from dpmstat.models.subtype_table import SubtypeModel


class GPPM(CurveModel):
    """The Gaussian process progression model: a smooth monotone curve for each marker.

    The curves have no set form, and each subject is shifted along the disease's time axis to where
    their visits fit best (Lorenzi et al. 2019).

    Parameters
    ----------
    formula : str or list of str
        The markers and, after ``~``, the covariates to adjust them for, as in ``"mmse + log(tau) ~
        sex"``. Each marker gets a curve, in its own units.
    subject : str, optional
        The column of subjects' identifiers, which time shifts need.
    time : str, optional
        The column of visit times, in any unit, or of dates, which become years. This model needs
        it.
    diagnosis : str, optional
        The column of diagnoses. It informs the fit, and is never read by `predict`.
    control : str, number or list, optional
        The label or labels of controls, on whom covariate effects are then estimated. Without them,
        every subject's first visit serves.
    case : str, number or list, optional
        The label or labels of cases. Cases against controls show which way each marker worsens;
        without them, change over time does.
    method : {"joint", "classic"}, default "joint"
        "joint" also learns the spread of disease times and each subject's drift from the curves.
        "classic" is the paper's model.
    time_shift : bool, default True
        Whether to estimate where each subject lies on the disease's time axis. With False, `time`
        is the time since onset.
    n_starts : int, default 3
        Random starts of the search for the best fit.
    random_state : int or None, default 0
        The seed. One seed gives one result, whatever `n_jobs` is.
    n_jobs : int or None, default -1
        The number of cores to use; -1 is all of them.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one in a terminal or notebook.

    Attributes
    ----------
    events_ : pandas.DataFrame
        A row for each subtype and marker, in order: the disease `time` of its fastest change, with
        a 95% interval, and its `meaning`, such as "log(bili) rises fastest".
    markers_ : pandas.DataFrame
        A row for each marker: which way is `worse`, how often it was `observed`, and its noise.
    fractions_ : numpy.ndarray
        The share of each subtype, largest first.
    log_likelihood_ : float
        The log-likelihood of the training cohort, with all its constants.
    submodels_ : list
        The fitted models with one subtype, two, and so on, up to one fewer than this one.
    diagnostics_ : dict
        How many starts found the best fit, and whether the optimiser converged.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
    >>> model = dpm.GPPM("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
    >>> sorted(model.events_["marker"])
    ['m0', 'm1']
    """

    _shape = "process"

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
        time_shift: bool = True,
        n_starts: int = 3,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())


class DPMoSt(CurveModel, SubtypeModel):
    """Disease progression modelling and stratification: curves that split by subtype.

    Each marker follows a sigmoid of disease time, which is either shared or splits into one for
    each subtype (Viani et al. 2024).

    Parameters
    ----------
    formula : str or list of str
        The markers and, after ``~``, the covariates to adjust them for, as in ``"mmse + log(tau) ~
        sex"``. Each marker gets a curve, in its own units.
    n_subtypes : int, default 2
        The number of subtypes. Every smaller number is fitted on the way, and kept in `submodels_`.
        `choose_subtypes` says how many the data support.
    subject : str, optional
        The column of subjects' identifiers, which time shifts need.
    time : str, optional
        The column of visit times, in any unit, or of dates, which become years. This model needs
        it.
    diagnosis : str, optional
        The column of diagnoses. It informs the fit, and is never read by `predict`.
    control : str, number or list, optional
        The label or labels of controls, on whom covariate effects are then estimated. Without them,
        every subject's first visit serves.
    case : str, number or list, optional
        The label or labels of cases. Cases against controls show which way each marker worsens;
        without them, change over time does.
    method : {"joint", "classic"}, default "joint"
        "joint" gives each subject one subtype and charges each split for its parameters. "classic"
        is the paper's two-level EM.
    time_shift : bool, default True
        Whether to estimate where each subject lies on the disease's time axis. With False, `time`
        is the time since onset.
    n_starts : int, default 8
        Random starts of the search for the best fit.
    random_state : int or None, default 0
        The seed. One seed gives one result, whatever `n_jobs` is.
    n_jobs : int or None, default -1
        The number of cores to use; -1 is all of them.
    progress : bool, optional
        Whether to show a progress bar. By default long work shows one in a terminal or notebook.

    Attributes
    ----------
    events_ : pandas.DataFrame
        A row for each subtype and marker, in order: the disease `time` of its fastest change, with
        a 95% interval, and its `meaning`, such as "log(bili) rises fastest".
    markers_ : pandas.DataFrame
        A row for each marker: which way is `worse`, how often it was `observed`, and its noise.
        `split_probability` is the chance that its curve differs by subtype.
    fractions_ : numpy.ndarray
        The share of each subtype, largest first.
    log_likelihood_ : float
        The log-likelihood of the training cohort, with all its constants.
    submodels_ : list
        The fitted models with one subtype, two, and so on, up to one fewer than this one.
    diagnostics_ : dict
        How many starts found the best fit, and whether the optimiser converged.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
    >>> model = dpm.DPMoSt("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
    >>> bool(model.markers_["split_probability"].between(0, 1).all())
    True
    """

    n_subtypes: int
    _shape = "sigmoid"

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
        time_shift: bool = True,
        n_starts: int = 8,
        random_state: int | None = 0,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def _fits(self, fitter: CurveFitter, n_subtypes: int) -> Iterator[Fitted]:
        return (fitter.two_level if self.method == "classic" else fitter.joint)(n_subtypes)
