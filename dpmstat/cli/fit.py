"""`dpmstat fit`: one command for each estimator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import dpmstat as dpm
from dpmstat.cli import output
from dpmstat.cli.messages import say
from dpmstat.cli.shared import (
    ColumnOptions,
    ReadOptions,
    Resuming,
    Running,
    TableFile,
    panel,
    split,
)

_model, _result = panel("The model"), panel("Results")

Subtypes = Annotated[int | None, _model("How many subtypes.", "--n-subtypes", "--subtypes")]
Window = Annotated[
    float | None, _model("Take each marker's first value within this time of the first visit.")
]
Prior = Annotated[
    str | None, _model("pooled (the default), a mean sojourn, or none for maximum likelihood.")
]
Shift = Annotated[bool, _model("Estimate each subject's onset; if not, --time is disease time.")]


@dataclass(frozen=True, kw_only=True)
class EstimatorOptions:
    """Which estimator fits the model, and from how many starts."""

    method: Annotated[
        Literal["joint", "classic"], _model("classic is the published estimator.")
    ] = "joint"
    n_starts: Annotated[int | None, _model("Starting points of the search.")] = None


@dataclass(frozen=True, kw_only=True)
class Events:
    simultaneous: Annotated[bool, _model("Let events share a position.", "--simultaneous")] = False
    n_samples: Annotated[int | None, _model("Steps of the sampler; 0 for a quick fit.")] = None
    fit_controls: Annotated[bool, _model("Whether controls inform the order too.")] = True


@dataclass(frozen=True, kw_only=True)
class Fixed:
    order: Annotated[
        list[str] | None,
        _model("Fix the order: abeta,tau+ptau,mmse, where + ties. One for each subtype."),
    ] = None
    markers: Annotated[Path | None, _model("Reuse the fitted markers of this model file.")] = None

    def arguments(self) -> dict[str, Any]:
        orders = [
            [_group(step) for step in split(text, str, "--order")] for text in self.order or ()
        ]
        return {
            "order": (orders[0] if len(orders) == 1 else orders) or None,
            "markers": self.markers and dpm.load(self.markers).markers_,
        }


def _group(step: str) -> str | list[str]:
    return [event.strip() for event in step.split("+")] if "+" in step else step


@dataclass(frozen=True, kw_only=True)
class Results:
    out: Annotated[Path | None, _result("Save the model here, as in model.dpm.")] = None
    events: Annotated[Path | None, _result("Write the table of events here.")] = None
    report: Annotated[Path | None, _result("Write the HTML report here.")] = None
    bootstrap: Annotated[int | None, _result("Take intervals from this many resamples.")] = None


@dataclass(frozen=True, kw_only=True)
class Job:
    """What every fit is given."""

    data: TableFile
    columns: ColumnOptions
    search: EstimatorOptions
    results: Results
    reading: ReadOptions
    running: Running
    resuming: Resuming

    def run(self, name: str, fixed: Fixed | None = None, **own: Any) -> None:
        self._check(fixed)
        table = self.reading.read(self.data)
        own |= fixed.arguments() if fixed else {}
        model = estimator(name, self.columns, self.search, self.running, **own)
        model.fit(table)
        if self.results.bootstrap is not None:
            with self.resuming.cluster():
                model = model.bootstrap(
                    table, self.results.bootstrap, checkpoint=self.resuming.checkpoint
                )
        self._deliver(model, table)

    def _check(self, fixed: Fixed | None) -> None:
        results = self.results
        inputs = [self.data, fixed.markers if fixed else None]
        output.check_outputs(inputs, model=results.out, table=results.events, report=results.report)
        if results.bootstrap is not None and results.bootstrap < 2:
            raise dpm.DataError(f"--bootstrap={results.bootstrap} is not valid: give 2 or more.")
        if results.bootstrap is None and any(vars(self.resuming).values()):
            raise dpm.DataError("--checkpoint and --scheduler serve --bootstrap: add it.")

    def _deliver(self, model: Any, table: Any) -> None:
        results = self.results
        if results.out:
            model.save(results.out)
        print(model.summary(), flush=True)
        say(f"Wrote {results.out}" if results.out else "The model was not saved: add --out FILE.")
        if results.events:
            output.write_table(model.events_, results.events)
        if results.report:
            model.report(results.report, table)
            output.wrote(results.report)


def estimator(name: str, *groups: Any, **own: Any) -> Any:
    """The estimator `name`, with its own defaults for the options that were not given."""
    given = {key: value for group in groups for key, value in vars(group).items()} | own
    arguments = {key: value for key, value in given.items() if value is not None}
    if "sojourn_prior" in arguments:
        arguments["sojourn_prior"] = _prior(arguments["sojourn_prior"])
    return getattr(dpm, name)(**arguments)


def _prior(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return None if text.lower() == "none" else text


def ebm(job: Job, events: Events, fixed: Fixed, baseline_window: Window = None) -> None:
    """The order in which markers turn abnormal, from one visit a subject."""
    job.run("EBM", fixed, **vars(events), baseline_window=baseline_window)


def sustain(
    job: Job,
    events: Events,
    fixed: Fixed,
    n_subtypes: Subtypes = None,
    baseline_window: Window = None,
) -> None:
    """Subtypes, each with its own order, from one visit a subject."""
    job.run(
        "SuStaIn", fixed, **vars(events), n_subtypes=n_subtypes, baseline_window=baseline_window
    )


def tebm(
    job: Job, events: Events, fixed: Fixed, n_subtypes: Subtypes = None, sojourn_prior: Prior = None
) -> None:
    """A timeline of events, from repeated visits."""
    job.run("TEBM", fixed, **vars(events), n_subtypes=n_subtypes, sojourn_prior=sojourn_prior)


def gppm(job: Job, time_shift: Shift = True) -> None:
    """A smooth trajectory for each marker, from repeated visits."""
    job.run("GPPM", time_shift=time_shift)


def dpmost(job: Job, n_subtypes: Subtypes = None, time_shift: Shift = True) -> None:
    """Trajectories that may split by subtype, from repeated visits."""
    job.run("DPMoSt", n_subtypes=n_subtypes, time_shift=time_shift)
