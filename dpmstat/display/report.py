"""One self-contained HTML page, for the screen and for print."""

from __future__ import annotations

import base64
import io
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from dpmstat.atomic import REPORT, replacing
from dpmstat.display import checks, html, plots
from dpmstat.display.family import family_of
from dpmstat.display.summary import Section, Summary
from dpmstat.errors import DataError
from dpmstat.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from dpmstat.results.base import Fit

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "statsmodels")
_PIXELS_PER_INCH = 180


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    figure: Figure

    @property
    def source(self) -> str:
        image = io.BytesIO()
        self.figure.savefig(image, format="png", dpi=_PIXELS_PER_INCH)
        return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


@dataclass(frozen=True, kw_only=True)
class Supplement:
    """What an analysis of a model adds to each part of the model's report."""

    finding: str
    section: Section
    pictures: Sequence[Picture]
    methods: str


@runtime_checkable
class Validated(Protocol):
    """The result of `validate`, which is defined in a layer above this one."""

    def _supplement(self, fit: Fit) -> Supplement: ...


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a page says. All text is plain."""

    summary: Summary
    alerts: Sequence[str] = ()
    """Those of the summary's warnings that go before the findings."""
    findings: Sequence[str]
    pictures: Sequence[Picture]
    methods: str
    references: Sequence[str]
    settings: Mapping[str, Any]
    """The arguments, seed included, that reproduce the result."""
    code: str = ""
    made_by: str = __version__

    def write(self, path: str | PathLike[str]) -> None:
        shown = {name: _setting(value) for name, value in self.settings.items()}
        page = html.render("report.html", report=self, settings=shown, software=self._software())
        with replacing(path, REPORT) as stream:
            stream.write(page.encode())

    def supplemented(self, added: Supplement) -> Report:
        return replace(
            self,
            summary=replace(self.summary, sections=[*self.summary.sections, added.section]),
            findings=[*self.findings, added.finding],
            pictures=[*self.pictures, *added.pictures],
            methods=f"{self.methods} {added.methods}",
        )

    def _software(self) -> dict[str, str]:
        libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
        return {
            "Result made by": f"dpmstat {self.made_by}",
            "Page written by": f"dpmstat {__version__}, Python {platform.python_version()}, "
            + libraries,
        }


def write(
    fit: Fit,
    path: str | PathLike[str],
    *,
    code: str = "",
    validation: Validated | None = None,
    **inputs: Any,
) -> None:
    """The report of a fitted model, with every plot that `inputs` suffice for: aggregates only.

    `code` replaces the Python call that reproduces the fit, for a user of another language.
    """
    if not isinstance(validation, Validated | None):
        raise DataError("validation= takes the result of validate(model, data).")
    added = None if validation is None else validation._supplement(fit)
    family = family_of(fit)
    methods, references = family.methods(fit)
    report = Report(
        summary=_with_staging(fit, family.summarise(fit), inputs),
        alerts=alerts(fit),
        findings=family.findings(fit),
        pictures=[
            Picture(plot.title, plot.caption, figure)
            for _, plot, figure in plots.telling(fit, **inputs)
        ],
        methods=methods,
        references=references,
        settings={"random_state": fit.settings.get("random_state")},
        code=code or _code(fit),
        made_by=fit.version,
    )
    (report.supplemented(added) if added else report).write(path)


def alerts(fit: Fit) -> list[str]:
    """The warnings that must be read before any result of this fit."""
    return [warning for section in checks.heading(fit) for warning in section.warnings]


def _code(fit: Fit) -> str:
    """The Python call that made the fit, with every argument that bears on its result."""
    given = {name: repr(value) for name, value in fit.deciding_settings.items()}
    if fit.settings.get("markers"):
        given["markers"] = "other_model.markers_"
    arguments = "".join(f"    {name}={value},\n" for name, value in given.items())
    bootstrap = f".bootstrap(data, {fit.resampled.n_resamples})" if fit.resampled else ""
    return f"import dpmstat as dpm\n\nmodel = dpm.{fit.model}(\n{arguments}).fit(data){bootstrap}"


def _with_staging(fit: Fit, summary: Summary, inputs: Mapping[str, Any]) -> Summary:
    from dpmstat.display import staging

    if inputs.get("predictions") is None:
        return summary
    added = staging.section(fit, inputs["cohort"], inputs["predictions"])
    return replace(summary, sections=[*summary.sections, added])


def _setting(value: Any) -> str:
    return value if isinstance(value, str) else repr(value)
