"""`dpmstat subtype-table`: a saved model's subtypes against a clinical label."""

from typing import Annotated

from typer import Option

import dpmstat as dpm
from dpmstat.cli import output
from dpmstat.cli.shared import ModelFile, ReadOptions, TableFile, TableOut


def subtype_table(
    model: ModelFile,
    data: TableFile,
    reading: ReadOptions,
    label: Annotated[
        str | None, Option(help="The column of labels; by default, the diagnosis.")
    ] = None,
    out: TableOut = None,
) -> None:
    """Count each subtype's subjects by diagnosis, or by another label."""
    output.check_outputs([model, data], table=out)
    fitted = dpm.load(model)
    if not hasattr(fitted, "subtype_table"):
        raise dpm.DataError(
            f"{type(fitted).__name__} has no subtypes: fit sustain, tebm or dpmost."
        )
    output.write_table(fitted.subtype_table(reading.read(data), label), out)
