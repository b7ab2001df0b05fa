"""A table's columns as numbers or labels, found by name and read once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.tables import cells
from dpmstat.data.tables.cells import Factor
from dpmstat.data.tables.dates import (
    in_years,
    is_date,
    is_month,
    parse_dates,
    placeholders,
    spelled,
)
from dpmstat.data.wording import listing, suggestion
from dpmstat.errors import DataError

Values: TypeAlias = Floats | Factor


def is_missing(values: Values) -> Bools:
    return values.codes < 0 if isinstance(values, Factor) else np.isnan(values)


def take(values: Values, rows: Ints) -> Values:
    return replace(values, codes=values.codes[rows]) if isinstance(values, Factor) else values[rows]


def comparable(values: Values) -> Floats:
    """Numbers that are equal where the values are, NaN where missing."""
    if isinstance(values, Factor):
        return np.where(values.codes < 0, np.nan, values.codes)
    return values


@dataclass(frozen=True)
class Columns:
    """A table seen through a selection of its rows."""

    table: pd.DataFrame
    rows: Ints
    """[visit]: position in the table."""
    first: Ints
    """[visit]: the first visit of the same subject."""
    donors: dict[str, Ints] = field(default_factory=dict)
    """For columns that are filled in, [visit]: the visit whose value is used."""
    parsed: dict[tuple[str, str], Any] = field(default_factory=dict)
    """Whole columns already read, shared among selections."""
    origins: dict[Hashable, Ints] = field(default_factory=dict)
    """For headers of merged columns, [row]: the row in which the user wrote its cell."""
    discarded: Bools | None = None
    """[visit]: where an expression's result goes unused, as in a branch of ifelse()."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Columns":
        return cls(table, np.arange(len(table)), np.arange(len(table)))

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return cells.key(name) in self._headers

    @cached_property
    def _headers(self) -> dict[str, list[Any]]:
        headers: dict[str, list[Any]] = {}
        for header in self.table.columns:
            headers.setdefault(cells.key(str(header)), []).append(header)
        return headers

    def series(self, name: str) -> "pd.Series[Any]":
        """The whole column with this name or, failing that, this name in another case."""
        found = self._headers.get(cells.key(name), [])
        found = [header for header in found if str(header) == name] or found
        if len(found) > 1:
            raise DataError(f"The table has {len(found)} columns called {name!r}; rename them.")
        if not found:
            known = [str(header) for header in self.table.columns]
            advice = suggestion(name, known) or f" Its columns are: {listing(known, 20)}."
            raise DataError(f"The table has no column {name!r}.{advice}")
        column: pd.Series[Any] = self.table[found[0]]
        return column

    def row(self, visit: int | np.integer[Any], name: str | None = None) -> str:
        """How a message refers to a visit or, given a column's name, to its cell there."""
        return self._written_in(int(self.rows[visit]), name)

    def numbers(self, name: str) -> Floats:
        """[visit]: NaN where missing. Dates are in years."""
        return self.whole(name)[self.source(name)]

    def whole(self, name: str) -> Floats:
        """[row]: the numbers of the whole table, in its own order."""
        values: Floats = self._read("numbers", name, self._parse_numbers)
        return values

    def factor(self, name: str) -> Factor:
        whole = self._whole_factor(name)
        return replace(whole, codes=whole.codes[self.source(name)])

    def labels(self, name: object, argument: str) -> Factor:
        """The column that the user named in `argument`, to split subjects by."""
        if not isinstance(name, str):
            raise DataError(
                f"{argument}= takes the name of one column, not {type(name).__name__}. To cross "
                "two columns, make one of both."
            )
        return self.factor(name)

    def values(self, name: str) -> Values:
        """Numbers if it is mostly numbers, so that a stray word is an error; else labels."""
        return self.numbers(name) if self.kind(name) != "labels" else self.factor(name)

    def contents(self, name: str) -> Floats:
        """[visit]: numbers that are equal where the cells mean the same, NaN where blank."""
        if self.series(name).dtype.kind in "biufmM":
            return self.numbers(name)
        factor = self.factor(name)
        blank = cells.DASHES if self.kind(name) == "numbers" else frozenset()
        codes = [np.nan if level in blank else code for code, level in enumerate(factor.levels)]
        return np.asarray(factor.spread(codes, np.nan))

    def kind(self, name: str) -> str:
        """One of "numbers", "dates", "durations" and "labels"."""
        return str(self._read("kind", name, self._find_kind))

    def is_coded(self, name: str) -> bool:
        """Whether numbers were stored as categories or digits in text, the way to mark groups."""
        dtype = self.series(name).dtype
        if dtype.kind in "biufmM":
            return False
        categories = isinstance(dtype, pd.CategoricalDtype)
        texts = pd.api.types.infer_dtype(self.series(name)) == "string"
        return categories or (texts and all(text.isdigit() for text in self._cells(name).levels))

    def n_limits(self, name: str) -> int:
        """How many visits hold an assay limit, such as >1700."""
        if self.series(name).dtype.kind in "biufmM" or self.kind(name) != "numbers":
            return 0
        texts = self._cells(name)
        return int(
            texts.spread([cells.is_limit(text) for text in texts.levels], 0)[self.rows].sum()
        )

    def origin(self, position: int, name: str | None) -> int:
        """The row in which the user wrote the cell that this row has after merging."""
        origins = self.origins.get(self.series(name).name) if name else None
        return int(position if origins is None else origins[position])

    def _written_in(self, position: int, name: str | None) -> str:
        return f"row {self.table.index[self.origin(position, name)]}"

    def blanked(self, name: str, rows: Ints) -> "Columns":
        """The same columns, with these rows of a numeric one missing."""
        values, labels = self.whole(name).copy(), self._whole_factor(name)
        values[rows] = np.nan
        labels = replace(labels, codes=np.where(np.isnan(values), -1, labels.codes))
        return replace(
            self, parsed=self.parsed | {("numbers", name): values, ("factor", name): labels}
        )

    def _whole_factor(self, name: str) -> Factor:
        whole: Factor = self._read("factor", name, lambda n: cells.as_factor(self.series(n)))
        return whole

    def source(self, name: str) -> Ints:
        """[visit]: the row of the table that holds its value."""
        return self.rows[self.donors[name]] if name in self.donors else self.rows

    def _read(self, how: str, name: str, reader: Callable[[str], Any]) -> Any:
        if (how, name) not in self.parsed:
            self.parsed[how, name] = reader(name)
        return self.parsed[how, name]

    def _cells(self, name: str) -> Factor:
        texts: Factor = self._read("cells", name, lambda n: cells.distinct(self.series(n)))
        return texts

    def _find_kind(self, name: str) -> str:
        dtype = self.series(name).dtype
        if dtype.kind in "biufmM":
            return {"M": "dates", "m": "durations"}.get(dtype.kind, "numbers")
        return _kind_of_text(self._cells(name).levels, isinstance(dtype, pd.CategoricalDtype))

    def _parse_numbers(self, name: str) -> Floats:
        column = self.series(name)
        if self.kind(name) == "dates":
            return self._parse_dates(name)
        if column.dtype.kind == "m":
            return in_years(column)
        if column.dtype.kind not in "biuf":
            return self._parse_text(name)
        values = column.to_numpy(float, na_value=np.nan)
        if np.isinf(values).any():
            self._refuse(name, int(np.isinf(values).argmax()), "an infinite value")
        return values

    def _parse_dates(self, name: str) -> Floats:
        if self.series(name).dtype.kind == "M":
            years = in_years(self.series(name))
        else:
            texts = self._cells(name)
            years = texts.spread(in_years(parse_dates(texts.levels, name)), np.nan)
        if (found := np.isin(years, placeholders(years))).any():
            first = int(found.argmax())
            date = spelled(years[first])
            raise DataError(
                f"Column {name!r} has a date far from the rest in {found.sum()} row(s), such as "
                f"{date} in {self._written_in(first, name)}: that looks like a placeholder for an "
                "unknown date, or a slip. Correct or drop such rows or, where a blank is allowed, "
                f"declare it with read_table(..., missing={{{name!r}: [{date!r}]}})."
            )
        return years

    def _parse_text(self, name: str) -> Floats:
        texts = self._cells(name)
        numbers = [np.inf if value is None else value for value in map(cells.number, texts.levels)]
        values: Floats = texts.spread(numbers, np.nan)
        if np.isinf(values).any():
            position = int(np.isinf(values).argmax())
            self._refuse(name, position, f"the text {texts.levels[texts.codes[position]]!r}")
        return values

    def _refuse(self, name: str, position: int, found: str) -> NoReturn:
        advice = "Correct it or, if it means missing, blank it or give it to read_table(missing=)."
        if self.kind(name) == "labels":
            advice = "Labels go in ordinal(x, levels=...) as a marker, factor(x) as a covariate."
        raise DataError(
            f"Column {name!r} must hold numbers, but {self._written_in(position, name)} has "
            f"{found}. {advice}"
        )


def _kind_of_text(texts: tuple[str, ...], categories: bool) -> str:
    """From a column's distinct cells. Limits without plain numbers are groups: <65 and >=65."""
    found = [text for text in texts if text and text not in cells.DASHES]
    words = [text for text in found if cells.number(text) is None]
    n_limits = sum(map(cells.is_limit, found))
    n_plain = len(found) - len(words) - n_limits
    dated = 2 * sum(map(is_date, words[:100])) > len(words[:100]) or all(map(is_month, words))
    if len(words) > n_plain and dated:
        return "dates"
    worded = bool(words) and (categories or len(words) >= n_plain)
    return "labels" if worded or (n_limits > 1 and not n_plain) else "numbers"
