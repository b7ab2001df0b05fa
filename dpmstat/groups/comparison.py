"""The result of `compare_groups`, and its summary in words."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dpmstat.data.limits import LEAST_CELL
from dpmstat.display.findings import Findings
from dpmstat.display.summary import Section, Summary
from dpmstat.display.text import listing
from dpmstat.errors import DataError
from dpmstat.groups.hypotheses import ALPHA
from dpmstat.groups.plot import draw_orders
from dpmstat.outcomes.exclusions import LeftOut, exclusion_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ASPECTS = {
    "order": "the order of events",
    "size": "how far markers change",
    "pace": "pace",
    "subtypes": "the shares of the subtypes",
}
_PLOTTED = {"positions": "position", "timeline": "time"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GroupComparison(Findings):
    """Whether groups of subjects follow one course, and where they part.

    Attributes
    ----------
    by : str
        The column of groups.
    p_value : float
        For "one course serves all groups": the smallest `p_adjusted` of `tests`.
    p_value_free_levels : float
        The same, if each marker may be higher in one group by a constant.
    p_value_controls : float
        For "the groups' controls have the same levels". It is missing without enough controls.
    free_levels : bool
        Whether `p_value`, `table` and `tests` allow for such constants.
    table : pandas.DataFrame
        A row for each `subtype` and `event`: its `position` among everyone, and in each group as
        `position_<group>`. All come from one kind of refit, so `position` can differ from the
        model's own. Its `p_value` is for that event alone. `p_adjusted` allows for all the
        others and for those that differ more, and the event `differs` if that is at most 0.05; then
        it comes `earliest_in` one group and `latest_in` another. Curves add `size_p_adjusted`.
    tests : pandas.DataFrame
        A row for each `aspect` that was tested, of "order", "size", "pace" and "subtypes": its own
        `p_value`, and `p_adjusted` for the others.
    groups : pandas.DataFrame
        A row for each `group`: its `subjects`, the share who are `controls`, and its mean
        `severity` at entry, from 0 to 1. With time, `pace_z` is positive in a group that is faster
        than the rest. With subtypes, `subtype_1` and so on are their shares, controls aside. Shares
        that rest on under five subjects are missing.
    orders : pandas.DataFrame
        A row for each `group`, `subtype` and `event`, from a fit to that group with everyone's
        markers: the `position` and any `time`, each with its 95% interval where there is one.
    levels : pandas.DataFrame
        A row for each `marker`, with the `p_adjusted` of a difference among the controls.
    n_permutations : int
        Of the subjects' labels.
    left_out : dict of str to int
        How many subjects each reason left out.
    time_unit : str
        Of the times in `orders`.
    times_from_first_event : bool
        Whether each group's times start at its own first event, as in an event model.
    tested_jointly : bool
        Whether a classic model was given, and a joint fit tested in its place.

    Examples
    --------
    >>> import dpmstat as dpm
    >>> sim = dpm.simulate.cohort(300, binary=4, subtypes=2, random_state=1)
    >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0)
    >>> dpm.compare_groups(model, sim.data, by="true_subtype").groups["group"].tolist()
    ['1', '2']
    """

    by: str
    p_value: float
    p_value_free_levels: float
    p_value_controls: float
    free_levels: bool
    table: pd.DataFrame
    tests: pd.DataFrame
    groups: pd.DataFrame
    orders: pd.DataFrame
    levels: pd.DataFrame
    n_permutations: int
    left_out: LeftOut
    time_unit: str
    times_from_first_event: bool
    tested_jointly: bool

    def summary(self) -> Summary:
        """Say whether the groups differ, in what, and what else could explain it.

        Returns
        -------
        Summary
            Text when printed, HTML in a notebook.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(300, binary=4, subtypes=2, random_state=1)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0)
        >>> dpm.compare_groups(model, sim.data, by="true_subtype").summary().title
        'Do the groups of true_subtype follow one course?'
        """
        facts = {"Test of one course": f"{self._p(self.p_value)}; a small p means that they differ"}
        if len(self.tests) > 1:
            each = zip(self.tests["aspect"], self.tests["p_adjusted"], strict=True)
            facts |= {aspect.capitalize(): f"{self._p(p)}, adjusted" for aspect, p in each}
        facts["Permutations"] = f"{self.n_permutations:,}, within diagnosis and severity"
        for reason, n in exclusion_counts(self.left_out).items():
            facts[reason] = f"{n:,}" if n >= LEAST_CELL else f"under {LEAST_CELL}"
        groups = self.groups.round(2).rename(columns={"controls": "share of controls"})
        return Summary(
            f"Do the groups of {self.by} follow one course?",
            [
                Section("", facts, notes=self._verdict(), warnings=self._doubts()),
                Section("Groups", table=groups, notes=self._about_groups()),
                Section("Position of each event", table=self._events(), notes=self._about_events()),
            ],
        )

    def plot_data(self, kind: str | None = None) -> pd.DataFrame:
        """Give the numbers that `plot` draws, for a figure of your own.

        Parameters
        ----------
        kind : {"positions", "timeline"}, optional
            Each event's position in each group, which is the default; or its time, in a model with
            time.

        Returns
        -------
        pandas.DataFrame
            A row for each `group`, `subtype` and `event`: the `estimate` with its `lower` and
            `upper` ends, whether the event `differs`, the name of the `quantity`, and the figure's
            `title` and `caption`, which give the test's result.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(300, binary=4, subtypes=2, random_state=1)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0)
        >>> len(dpm.compare_groups(model, sim.data, by="true_subtype").plot_data())
        8
        """
        kinds = [name for name, column in _PLOTTED.items() if column in self.orders]
        if kind is not None and kind not in kinds:
            raise DataError(f"There is no plot {kind!r}: choose {' or '.join(kinds)}.")
        column = _PLOTTED[kind or kinds[0]]
        ends = {"estimate": column, "lower": f"{column}_lower", "upper": f"{column}_upper"}
        table = self.orders[["group", "subtype", "event"]].assign(
            **{name: self.orders[source].astype(float) for name, source in ends.items()}
        )
        quantity = f"Disease time ({self.time_unit})" if column == "time" else "Position"
        return table.merge(self.table[["subtype", "event", "differs"]], how="left").assign(
            quantity=quantity, title=self._title(), caption=self._caption(column == "time")
        )

    def plot(self, kind: str | None = None) -> Figure:
        """Draw the groups' orders side by side, with the p value and the events that differ.

        Parameters
        ----------
        kind : {"positions", "timeline"}, optional
            Each event's position in each group, which is the default; or its time, in a model with
            time.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure.

        Examples
        --------
        >>> import dpmstat as dpm
        >>> sim = dpm.simulate.cohort(300, binary=4, subtypes=2, random_state=1)
        >>> model = dpm.EBM(sim.formula, **sim.roles, n_samples=0)
        >>> dpm.compare_groups(model, sim.data, by="true_subtype").plot().savefig("groups.png")
        """
        return draw_orders(self.plot_data(kind))

    def _title(self) -> str:
        found = "differ" if self.p_value <= ALPHA else "do not clearly differ"
        return f"The groups of {self.by} {found}: {self._p(self.p_value)}"

    def _caption(self, is_timed: bool) -> str:
        lines = ["No event's place in the order clearly differs: the gaps may be chance."]
        if self.table["differs"].any():
            lines = [f"* The event's place in the order differs (adjusted p of at most {ALPHA})."]
        elif self.p_value <= ALPHA:
            lines = [self._difference(), "No one event's place in the order clearly differs."]
        if is_timed and self.times_from_first_event:
            lines.append("Each group's times start at its own first event.")
        return "\n".join(lines)

    def _difference(self) -> str:
        differ = self.tests["aspect"][self.tests["p_adjusted"] <= ALPHA]
        return f"The groups differ in {listing(_ASPECTS[aspect] for aspect in differ)}."

    def _relabelled(self, labels: Mapping[str, str]) -> GroupComparison:
        """With other names for the groups."""
        table = self.table.replace({"earliest_in": labels, "latest_in": labels})
        return replace(
            self,
            table=table.rename(
                columns={f"position_{a}": f"position_{b}" for a, b in labels.items()}
            ),
            groups=self.groups.replace({"group": labels}),
            orders=self.orders.replace({"group": labels}),
        )

    def _p(self, value: float) -> str:
        is_least = value * (1 + self.n_permutations) < 1.5
        return f"p = {_p_text(value)}" + " (the least possible)" * bool(is_least)

    def _verdict(self) -> list[str]:
        tests = self.tests.set_index("aspect")["p_adjusted"]
        if self.p_value > ALPHA:
            tested = ", or in ".join(_ASPECTS[aspect] for aspect in tests.index)
            return [
                f"No difference was found in {tested}. That does not show that there is none: "
                "small groups, or events close together, can hide one."
            ]
        differ = tests.index[tests <= ALPHA]
        said = [self._difference()]
        if "order" in differ:
            said += self._moves() or ["No one event accounts for it."]
        if "size" in differ and (larger := self.table["size_p_adjusted"] <= ALPHA).any():
            said.append(f"The change differs in size for {listing(self._names[larger])}.")
        if "pace" in differ:
            fastest = self.groups["group"].iloc[int(np.nanargmax(self.groups["pace_z"]))]
            said.append(f"Progression is {self._most('fast')} in group {fastest}.")
        if not self.free_levels and self.p_value_free_levels <= ALPHA:
            said.append(
                "They still differ if each marker may be higher in one group by a constant "
                f"(p = {_p_text(self.p_value_free_levels)})."
            )
        return [" ".join(said)]

    def _moves(self) -> list[str]:
        by_group = self._names.groupby(self.table["earliest_in"], sort=False)
        return [
            f"In group {group}, {listing(names)} come{'s' * (len(names) == 1)} "
            f"{self._most('earli')}."
            for group, names in by_group
        ]

    def _most(self, stem: str) -> str:
        return stem + ("er" if len(self.groups) == 2 else "est")

    @property
    def _names(self) -> pd.Series:
        """Of the rows of `table`."""
        event, subtype = self.table["event"], self.table["subtype"]
        return event if subtype.max() == 1 else event + " (subtype " + subtype.astype(str) + ")"

    def _doubts(self) -> list[str]:
        doubts = []
        if "time" in self.orders and "pace" not in self.tests["aspect"].tolist():
            doubts.append("Pace was not tested: that takes later visits in at least two groups.")
        if self.p_value_controls <= ALPHA:
            markers = self.levels["marker"][self.levels["p_adjusted"] <= ALPHA]
            where = f", in {listing(markers)}" if len(markers) else ""
            allowed = ", as the test has allowed" if self.free_levels else ""
            doubts.append(
                f"The groups' controls already differ{where} (p = "
                f"{_p_text(self.p_value_controls)}). That may be early disease, as the orders "
                f"below take it to be, or an offset in how the markers read{allowed}. Add "
                f"{self.by} to the formula's covariates only for such an offset: adjusting away "
                "real disease can create a false difference."
            )
        if self.p_value <= ALPHA and not self.p_value_free_levels <= ALPHA:
            p = self.p_value_free_levels
            outcome = "nothing can be tested" if np.isnan(p) else f"p = {_p_text(p)}"
            doubts.append(
                "This rests on each marker reading the same in all groups. If it may be higher in "
                f"one by a constant, as between sexes or scanners, {outcome}. That test is weaker, "
                "so rule such a constant out on other grounds, or report both."
            )
        return doubts

    def _about_groups(self) -> list[str]:
        said = "severity is the mean place at entry, from 0 to 1. Groups are free to differ in it."
        if "pace_z" in self.groups:
            said += " pace_z is positive in a group that is faster than the rest."
        if self.groups.filter(regex="^controls$|^subtype_").isna().any(axis=None):
            said += f" A dash hides a share that would give away a count under {LEAST_CELL}."
        return [said]

    def _events(self) -> pd.DataFrame:
        table = self.table
        shown = table[["subtype", "event"] if table["subtype"].max() > 1 else ["event"]]
        columns = [table["position"].rename("everyone")]
        columns += [table[f"position_{label}"].rename(label) for label in self.groups["group"]]
        columns += [table[name].map(_p_text) for name in table.filter(regex="^(size_)?p_adjusted")]
        return pd.concat([shown, *columns, table["differs"]], axis=1)

    def _about_events(self) -> list[str]:
        said = [
            "Each order, everyone's too, is refitted with the model's markers held fixed, so it "
            "can differ from the model's own. Such orders differ by chance: go by p_adjusted."
        ]
        if self.table.filter(regex="^position_|^p_adjusted").isna().any(axis=None):
            said.append("A dash means too few subjects, values or later visits to tell.")
        if self.tested_jointly:
            said.append(
                "The tests rest on a joint fit, since under a classic one groups that differ only "
                "in severity seem to differ in order."
            )
        return said


def _p_text(value: float) -> str:
    """Two significant digits, or three where two would hide which side of ALPHA it is on."""
    if np.isnan(value):
        return "-"
    return f"{value:.3g}" if f"{value:.2g}" == str(ALPHA) else f"{value:.2g}"
