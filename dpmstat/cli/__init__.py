"""The `dpmstat` command. Results go to standard output, messages to standard error.

A command is a plain function with typer's annotations, listed in `app` below. It takes shared
options as one parameter (`reading: ReadOptions`), calls `output.check_outputs` first, and lets
DataError fly: `expanded` turns that into a message.
"""

import gc
import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from dpmstat.cli import compare, demo, fit, forecast, subtypes, trials, use, validate
from dpmstat.cli.groups import expanded
from dpmstat.version import __version__


def _group(*commands: Callable[..., None]) -> typer.Typer:
    group = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # its tracebacks can print subjects' data
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in commands:
        group.command()(expanded(command))
    return group


app = _group(
    demo.demo,
    use.predict,
    forecast.forecast,
    use.set_aside,
    subtypes.subtype_table,
    use.summary,
    use.plot,
    use.report,
    trials.power,
    trials.enrich,
    validate.validate,
    validate.choose_subtypes,
    validate.consistency,
    validate.prognosis,
    compare.compare_groups,
)
app.add_typer(
    _group(fit.ebm, fit.sustain, fit.tebm, fit.gppm, fit.dpmost),
    name="fit",
    help="Fit a model to a table, print its summary and save it.",
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dpmstat {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the release number.")
    ] = False,
) -> None:
    """Disease progression modelling: event orders, timelines, subtypes, staging, trial design.

    New here? Run `dpmstat demo`.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as in the files that we write, on any system
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    try:
        app(prog_name="dpmstat")
    finally:
        gc.freeze()  # spares the search for garbage at exit, which delays the answer to Ctrl-C
