"""The table of subtypes against a clinical label, for the estimators that have subtypes."""

from typing import Any

import numpy as np
import pandas as pd

from dpmstat.data.tables.cells import Factor
from dpmstat.data.tables.columns import Columns
from dpmstat.data.tables.frames import as_table
from dpmstat.data.visits.arrangement import arrange_every_row
from dpmstat.errors import DataError
from dpmstat.models.base import Model, Table

_MOST_LABELS, _MOST_FRACTIONS = 100, 12
"""A column with more values, or with more that are not whole numbers, is a measurement."""


class SubtypeModel(Model):
    """What `SuStaIn`, `TEBM` and `DPMoSt` share."""

    def subtype_table(self, data: Table, label: str | None = None) -> pd.DataFrame:
        """Count subtypes against a clinical label, as in table 1 of Viani et al. (2024).

        A subject has the last label given, and the subtype that `predict` gives at their last visit
        with a marker. In a model with time, that draws on all their visits.

        Parameters
        ----------
        data : table
            A pandas, polars or Arrow table with one row a visit.
        label : str, optional
            The column of labels, by default the diagnosis. Spellings that differ only in case or
            spacing are one label. Numbers stay numbers.

        Returns
        -------
        pandas.DataFrame
            A row for each `label` and `subtype`: the number of `subjects`, and their `share` of
            those with that label. Those without a subtype, as at stage 0, are counted in a row
            whose `subtype` is missing. Those without a label are left out.

        Raises
        ------
        DataError
            If there is no column of labels, or it is blank throughout or a measurement such as age.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.DPMoSt("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> table = model.subtype_table(data.assign(site=data["id"] % 2), label="site")
        >>> int(table["subjects"].sum())
        40
        """
        column = self.diagnosis if label is None else label
        if column is None:
            raise DataError("subtype_table() needs label=, the column of clinical labels.")
        if not len(data := as_table(data)):
            raise DataError("The table has no rows.")
        visits = arrange_every_row(data, self._result.design.roles, ())
        subject, columns = visits.cohort.subject_of, Columns.of(visits.table)
        factor = columns.labels(column, "label")
        names = _as_given(factor, columns.series(column), column)
        labels = pd.Series(factor.codes, subject)[factor.codes >= 0].groupby(level=0).last()
        predicted = self.predict(data).iloc[visits.cohort.rows].set_axis(subject)
        measured = predicted["subtype"][predicted["n_markers"] > 0]
        subtypes = measured[~measured.index.duplicated(keep="last")].reindex(labels.index)
        none = len(self.fractions_) + 1
        subjects = pd.DataFrame({"label": labels, "subtype": subtypes.fillna(none)})
        counts = subjects.groupby(["label", "subtype"]).size()
        table = pd.Series(counts.unstack(fill_value=0).stack(), name="subjects").reset_index()
        table["subtype"] = table["subtype"].astype("Int64").mask(table["subtype"] == none)
        total = table.groupby("label")["subjects"].transform("sum")
        return table.assign(label=names.loc[table["label"]].array, share=table["subjects"] / total)


def _as_given(factor: Factor, cells: "pd.Series[Any]", column: str) -> "pd.Series[Any]":
    """Each label in use, by its code: text in its commonest spelling, and the rest as it came."""
    used, first = np.unique(factor.codes, return_index=True)
    given = {
        code: factor.levels[code] if isinstance(cell, str) else cell
        for code, cell in zip(used.tolist(), cells.iloc[first], strict=True)
        if code >= 0
    }
    if not given:
        raise DataError(f"Column {column!r} is blank in every row: name another with label=.")
    names = pd.Series(given)
    n_fractions = int((names % 1 != 0).sum()) if names.dtype.kind == "f" else 0
    if len(names) > _MOST_LABELS or n_fractions > _MOST_FRACTIONS:
        raise DataError(
            f"Column {column!r} has {len(names):,} different values, too many for labels. Merge "
            "labels, or cut a measurement such as age into a few ranges."
        )
    if names.dtype.kind == "f" and not n_fractions:
        names = names.astype(int)  # Blanks turn a column of whole numbers into floats.
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return names.astype(pd.CategoricalDtype(pd.Index(names), factor.ordered))
    return names
