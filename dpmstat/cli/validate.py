"""`dpmstat validate`, `choose-subtypes`, `prognosis` and `consistency`: checks against data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

import dpmstat as dpm
from dpmstat.cli import output
from dpmstat.cli.fit import EstimatorOptions, Window, estimator
from dpmstat.cli.shared import (
    ColumnOptions,
    ModelFile,
    ReadOptions,
    Resuming,
    Running,
    TableFile,
    panel,
)

Folds = Annotated[int, Option(help="Folds of subjects.")]
_ESTIMATORS = {"sustain": "SuStaIn", "tebm": "TEBM", "dpmost": "DPMoSt"}
_result, _outcome = panel("Results"), panel("The outcome")


@dataclass(frozen=True, kw_only=True)
class Delivery:
    out: Annotated[Path | None, _result("Write the table here too.")] = None
    plot: Annotated[Path | None, _result("Draw the plot here.")] = None

    def check(self, *inputs: Path) -> None:
        output.check_outputs(inputs, table=self.out, figure=self.plot)

    def deliver(self, findings: Any, *kind: str) -> None:
        print(findings, flush=True)
        if self.out:
            output.write_table(findings.table, self.out)
        if self.plot:
            output.write_figure(findings.plot(*kind), self.plot)


def choose_subtypes(
    data: TableFile,
    columns: ColumnOptions,
    search: EstimatorOptions,
    delivery: Delivery,
    reading: ReadOptions,
    running: Running,
    resuming: Resuming,
    model: Annotated[Literal["sustain", "tebm", "dpmost"], Option(help="The model.")] = "sustain",
    max_subtypes: Annotated[int, Option(help="The largest number to try.")] = 4,
    folds: Folds = 4,
    simultaneous: Annotated[bool, Option("--simultaneous", help="Let events tie.")] = False,
    baseline_window: Window = None,
    fit_controls: Annotated[bool, Option(help="Whether controls inform the order too.")] = True,
) -> None:
    """How many subtypes the data support, by cross-validation."""
    delivery.check(data)
    template = estimator(_ESTIMATORS[model], columns, search, running)
    asked = {
        "simultaneous": simultaneous or None,
        "baseline_window": baseline_window,
        "fit_controls": None if fit_controls else False,
    }
    _set(template, {name: value for name, value in asked.items() if value is not None})
    with resuming.cluster():
        choice = dpm.choose_subtypes(
            template, reading.read(data), max_subtypes, folds, checkpoint=resuming.checkpoint
        )
    delivery.deliver(choice)


def _set(model: Any, options: dict[str, Any]) -> None:
    if foreign := [name for name in options if name not in model.get_params()]:
        raise dpm.DataError(f"{type(model).__name__} has no option {foreign[0]}: leave it out.")
    model.set_params(**options)


@dataclass(frozen=True, kw_only=True)
class PrognosisOutcome:
    """The options of `conversion_times` and `event_times`."""

    event: Annotated[list[str] | None, _outcome("The event's label, such as AD. Repeatable.")] = (
        None
    )
    competing: Annotated[list[str] | None, _outcome("The label of a competing event.")] = None
    start: Annotated[list[str] | None, _outcome("Who is at risk at baseline, such as MCI.")] = None
    status: Annotated[str | None, _outcome("A column of final status, not the diagnoses.")] = None
    duration: Annotated[str | None, _outcome("With --status: the length of follow-up.")] = None
    end: Annotated[str | None, _outcome("With --status: when follow-up ended.")] = None
    keep_time_zero: Annotated[
        bool, _outcome("With --status: keep follow-up that ends at time 0.", "--keep-time-zero")
    ] = False

    def table(self, data: Any, model: Any) -> Any:
        shared = {"subject": model.subject, "time": model.time, "competing": self.competing}
        if self.status and not self.start:
            columns: dict[str, Any] = {"duration": self.duration, "end": self.end}
            columns["keep_time_zero"] = self.keep_time_zero
            return dpm.event_times(data, status=self.status, event=self.event, **columns, **shared)
        if (
            self.status
            or self.duration
            or self.end
            or self.keep_time_zero
            or not (model.time and model.diagnosis)
        ):
            raise dpm.DataError(
                "Give either --status with --duration or --end, or a model that has a subject, a "
                "time and a diagnosis, with --start if wanted."
            )
        if not self.event:
            raise dpm.DataError("Name the diagnosis that counts as conversion, as in --event AD.")
        return dpm.conversion_times(
            data, diagnosis=model.diagnosis, to=self.event, start=self.start, **shared
        )


def prognosis(
    data: TableFile,
    model: Annotated[list[Path], Option(help="A model file, to refit in each fold. Repeatable.")],
    horizon: Annotated[float, Option(help="The time by which the event counts.")],
    outcome: PrognosisOutcome,
    delivery: Delivery,
    reading: ReadOptions,
    running: Running,
    resuming: Resuming,
    compare: Annotated[
        list[str] | None, Option(help="A column to compare with, such as age. Repeatable.")
    ] = None,
    plot_kind: Annotated[
        Literal["roc", "calibration", "estimates", "differences"], _result("What --plot draws.")
    ] = "roc",
    folds: Folds = 5,
) -> None:
    """How well baseline stage predicts conversion or death, beside plain comparators."""
    delivery.check(data, *model)
    models, table = {str(path): dpm.load(path) for path in model}, reading.read(data)
    ends = outcome.table(table, models[str(model[0])])
    options: dict[str, Any] = {
        "horizon": horizon,
        "compare": compare or (),
        "folds": folds,
        "checkpoint": resuming.checkpoint,
    }
    with resuming.cluster():
        found = dpm.prognosis(models, table, ends, **options | vars(running))
    delivery.deliver(found, plot_kind)


def validate(
    model: ModelFile,
    data: TableFile,
    delivery: Delivery,
    reading: ReadOptions,
    running: Running,
    resuming: Resuming,
    folds: Folds = 3,
    report: Annotated[
        Path | None, _result("Write the model's HTML report, with these checks, here.")
    ] = None,
    plot_kind: Annotated[
        Literal["checks", "calibration"], _result("What --plot draws.")
    ] = "checks",
    strict: Annotated[bool, _result("Exit with status 3 if a check fails.", "--strict")] = False,
) -> None:
    """Check a model on held-out subjects: its order, subtypes, stages and forecasts."""
    outputs = {"table": delivery.out, "figure": delivery.plot, "report": report}
    output.check_outputs([model, data], **outputs)
    fitted, table = dpm.load(model).set_params(**vars(running)), reading.read(data)
    with resuming.cluster():
        checked = dpm.validate(fitted, table, folds, checkpoint=resuming.checkpoint)
    delivery.deliver(checked, plot_kind)
    if report:
        fitted.report(report, table, validation=checked)
        output.wrote(report)
    if strict and checked.failed:
        raise Exit(3)


def consistency(
    model: ModelFile, data: TableFile, delivery: Delivery, reading: ReadOptions
) -> None:
    """Whether stages rise and subtypes stay from one visit to a later one."""
    delivery.check(model, data)
    delivery.deliver(dpm.consistency(dpm.load(model), reading.read(data)))
