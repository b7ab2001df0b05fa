"""The table of subtypes against a clinical label, for the estimators that have subtypes."""

import pandas as pd

from dpmstat.data.tables.columns import Columns
from dpmstat.data.tables.frames import as_table
from dpmstat.data.visits.arrangement import arrange_every_row
from dpmstat.errors import DataError
from dpmstat.models.base import Model, Table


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
            The column of labels, by default the diagnosis.

        Returns
        -------
        pandas.DataFrame
            A row for each `label` and `subtype`: the number of `subjects`, and their `share` of
            those with that label. Those without a subtype, as at stage 0, are counted in a row
            whose `subtype` is missing. Those without a label are left out.

        Raises
        ------
        DataError
            If there is no column of labels, or it is blank throughout.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> data = dpm.simulate.sigmoids(40, markers=2, n_visits=4, random_state=0).data
        >>> model = dpm.DPMoSt("m0 + m1", subject="id", time="years", n_starts=1).fit(data)
        >>> table = model.subtype_table(data.assign(site=data["id"] % 2), label="site")
        >>> int(table["subjects"].sum())
        40
        """
        column = label or self.diagnosis
        if column is None:
            raise DataError("subtype_table() needs label=, the column of clinical labels.")
        visits = arrange_every_row(as_table(data), self._result.design.roles, ())
        subject = visits.cohort.subject_of
        labels = Columns.of(visits.table).series(column).groupby(subject).last().dropna()
        if labels.empty:
            raise DataError(f"Column {column!r} is blank in every row: name another with label=.")
        predicted = self.predict(data).iloc[visits.cohort.rows].set_axis(subject)
        measured = predicted["subtype"][predicted["n_markers"] > 0]
        subtypes = measured[~measured.index.duplicated(keep="last")].reindex(labels.index)
        none = len(self.fractions_) + 1
        subjects = pd.DataFrame({"label": labels, "subtype": subtypes.fillna(none)})
        counts = subjects.groupby(["label", "subtype"], observed=True).size()
        table = pd.Series(counts.unstack(fill_value=0).stack(), name="subjects").reset_index()
        table["subtype"] = table["subtype"].astype("Int64").mask(table["subtype"] == none)
        total = table.groupby("label", observed=True)["subjects"].transform("sum")
        return table.assign(share=table["subjects"] / total)
