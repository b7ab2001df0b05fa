"""`dpmstat compare-groups`: whether groups of subjects follow one course."""

from typing import Annotated, Literal

from typer import Option

import dpmstat as dpm
from dpmstat.cli.shared import ModelFile, ReadOptions, Running, TableFile, panel
from dpmstat.cli.validate import Delivery


def compare_groups(
    model: ModelFile,
    data: TableFile,
    by: Annotated[str, Option(help="The column of groups, such as a genotype or a cohort.")],
    delivery: Delivery,
    reading: ReadOptions,
    running: Running,
    free_levels: Annotated[
        bool | None,
        Option(
            "--free-levels/--shared-levels",
            help="Whether a marker may be higher in one group; by default, if controls differ.",
        ),
    ] = None,
    n_permutations: Annotated[int, Option(help="Of the subjects' labels.")] = 4999,
    plot_kind: Annotated[
        Literal["positions", "timeline"],
        panel("Results")("What --plot draws. A timeline takes a model with time."),
    ] = "positions",
) -> None:
    """Whether groups, such as carriers and non-carriers, follow one course."""
    delivery.check(model, data)
    found = dpm.compare_groups(
        dpm.load(model).set_params(**vars(running)),
        reading.read(data),
        by,
        free_levels=free_levels,
        n_permutations=n_permutations,
    )
    delivery.deliver(found, plot_kind)
