"""The right side of a formula as a design matrix, learned once and replayed on new data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd

from dpmstat.arrays import Bools, Floats, Ints
from dpmstat.data.disclosure import cell_sizes, checksum
from dpmstat.data.formula import bases
from dpmstat.data.formula.expressions import declared_levels, evaluate, labels, numbers
from dpmstat.data.formula.syntax import Call, Constant, Name, Node, columns_of, is_call, parse, walk
from dpmstat.data.limits import LEAST_CELL, MAX_PREDICTORS, SMALLEST_COARSENED
from dpmstat.data.tables.cells import Factor
from dpmstat.data.tables.columns import Columns
from dpmstat.data.wording import listing
from dpmstat.errors import DataError, FormulaError
from dpmstat.serialise.tags import stored_as

Product = tuple[Node, ...]
"""The variables that an interaction multiplies; none for the intercept."""


@stored_as("Variable")
@dataclass(frozen=True, kw_only=True)
class Variable:
    """One expression on the right side."""

    text: str
    suffixes: tuple[str, ...] = ("",)
    """What each of its columns adds to its name."""
    levels: tuple[str, ...] = ()
    """Of a categorical variable, reference first."""
    state: tuple[float, ...] = ()
    """Of a polynomial or spline."""
    unnamed: tuple[int, ...] = ()
    """The checksums of rare levels left out of `levels`, which count as the average of the rest."""

    def matrix(self, columns: Columns) -> Floats:
        """[visit, column], with a column for every level."""
        node = parse(self.text)
        if self.levels:
            return self._indicators(labels(node, columns), columns)
        if isinstance(node, Call) and node.function in bases.PARAMETERS:
            x = numbers(bases.options_of(node).given["x"], columns)
            return bases.expand(node, self.state, x)
        return numbers(node, columns)[:, None]

    def _indicators(self, factor: Factor, columns: Columns) -> Floats:
        position = factor.positions_in(self.levels)
        refused = unnamed = position < 0
        if self.unnamed:  # a level of many subjects is a new one, and no longer a rare one
            is_new = factor.spread([checksum(x) not in self.unnamed for x in factor.levels], False)
            is_common = _level_sizes(factor, columns)[factor.codes] >= SMALLEST_COARSENED
            refused = unnamed & (is_new | is_common)
        if refused.any():
            visit = refused.argmax()
            raise DataError(
                f"Covariate {self.text} is {factor.levels[factor.codes[visit]]!r} in "
                f"{columns.row(visit)}, a level not seen in training ({listing(self.levels)}). "
                "Recode it, blank it, or refit on data that has it."
            )
        indicators: Floats = (position[:, None] == np.arange(len(self.levels))).astype(float)
        indicators[unnamed], indicators[np.isnan(position)] = 1 / len(self.levels), np.nan
        return indicators


@stored_as("Predictors")
@dataclass(frozen=True, kw_only=True)
class Predictors:
    """A right side, with its levels and knots settled."""

    text: str
    variables: tuple[Variable, ...]
    terms: tuple[tuple[tuple[int, int], ...], ...]
    """For each term, its variables, each with how many leading columns (0 or 1) are left out."""

    @property
    def names(self) -> tuple[str, ...]:
        """[column], such as "Intercept", "age" and "age:sex[M]"."""
        return tuple(name for term in self.terms for name in self._names(term))

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that are read."""
        return columns_of(*(parse(variable.text) for variable in self.variables))

    @property
    def reads_baseline(self) -> bool:
        """Whether a visit's row draws on the subject's first visit."""
        parts = (part for variable in self.variables for part in walk(parse(variable.text)))
        return any(is_call(part, "baseline") for part in parts)

    def matrix(self, columns: Columns) -> Floats:
        """[visit, column]; NaN where a variable is missing."""
        blocks = [variable.matrix(columns) for variable in self.variables]
        ones = np.ones((len(columns), 1))
        parts = [[blocks[index][:, skip:] for index, skip in term] for term in self.terms]
        return np.hstack([ones[:, :0], *(reduce(_interact, part or [ones]) for part in parts)])

    def cells(self, matrix: Floats) -> list[Ints]:
        """For each term, [row of `matrix`]: a number for its combination of the term's levels.

        A column of two values, such as 0 and 1, counts as two levels.
        """
        widths = [len(self._names(term)) for term in self.terms]
        owners = [{index for index, _ in term} for term in self.terms]
        blocks = np.split(matrix, np.cumsum(widths)[:-1], axis=1)
        splits = []
        for owner, block in zip(owners, blocks, strict=True):
            is_two_valued = ((block == block.min(axis=0)) | (block == block.max(axis=0))).all(
                axis=0
            )
            has_levels = any(self.variables[index].levels for index in owner)
            splits.append(np.where(is_two_valued, block == block[:1], has_levels & (block != 0)))
        within = (
            np.hstack([s for s, inner in zip(splits, owners, strict=True) if inner <= owner])
            for owner in owners
        )
        return [_row_numbers(flags) for flags in within if flags.shape[1]]

    def _names(self, term: tuple[tuple[int, int], ...]) -> list[str]:
        variables = [(self.variables[index], skip) for index, skip in term]
        parts = [[v.text + suffix for suffix in v.suffixes[skip:]] for v, skip in variables]
        return [":".join(names) or "Intercept" for names in product(*parts)]


def _row_numbers(flags: Bools) -> Ints:
    """[row]: the same number for equal rows."""
    packed = pd.DataFrame(np.packbits(flags, axis=1))
    return packed.groupby(list(packed.columns)).ngroup().to_numpy(np.intp)


def _level_sizes(factor: Factor, columns: Columns) -> Ints:
    """[level]: how many subjects have it. A last entry is for the missing."""
    return np.roll(cell_sizes(factor.codes + 1, columns.first, len(factor.levels) + 1), -1)


def _interact(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def learn_predictors(right: Node, columns: Columns, basis: Bools | None = None) -> Predictors:
    """Levels come from every visit; knots and centres from those in `basis`, which is given
    for an adjustment, and so for a model file: that keeps no rare level, and no extreme value."""
    terms = sorted(_combine([()], [right]), key=len)
    nodes = list(dict.fromkeys(node for term in terms for node in term))
    variables = {node: _learn_variable(node, columns, basis) for node in nodes}
    coded = _code(terms, variables)
    _check_size(sum(math.prod(len(variables[n].suffixes) - s for n, s in t) for t in coded), right)
    return Predictors(
        text=right.text,
        variables=tuple(variables.values()),
        terms=tuple(tuple((nodes.index(node), skip) for node, skip in term) for term in coded),
    )


def _code(terms: list[Product], variables: dict[Node, Variable]) -> list[list[tuple[Node, int]]]:
    """R's rule: a factor loses its reference level where the rest of its term is in the model."""
    spanned: set[frozenset[Node]] = set()
    coded = []
    for term in terms:
        whole = frozenset(term)
        coded.append([(n, int(bool(variables[n].levels) and whole - {n} in spanned)) for n in term])
        spanned |= {whole, *(whole - {node} for node in term if variables[node].levels)}
    return coded


def _learn_variable(node: Node, columns: Columns, basis: Bools | None) -> Variable:
    if isinstance(node, Call) and node.function in bases.PARAMETERS:
        x = numbers(bases.options_of(node).given["x"], columns)
        known = ~np.isnan(x) if basis is None else basis & ~np.isnan(x)
        state = bases.learn_state(node, x[known], shared=basis is not None)
        width = bases.expand(node, state, x[:1]).shape[1]
        suffixes = tuple(f"[{index + 1}]" for index in range(width)) if width > 1 else ("",)
        return Variable(text=node.text, suffixes=suffixes, state=state)
    values = labels(node, columns) if _is_coded(node, columns) else evaluate(node, columns)
    if not isinstance(values, Factor):
        return Variable(text=node.text)
    levels = declared_levels(node, values.used_levels())
    if len(levels) < 2:
        raise DataError(f"Covariate {node.text} is constant ({listing(levels)}); remove it.")
    named = levels if basis is None else common_levels(node, levels, values, columns)
    suffixes = tuple(f"[{x}]" for x in named)
    unnamed = tuple(sorted({checksum(x) for x in levels if x not in named}))
    return Variable(text=node.text, suffixes=suffixes, levels=named, unnamed=unnamed)


def common_levels(
    node: Node, levels: tuple[str, ...], factor: Factor, columns: Columns
) -> tuple[str, ...]:
    """Those that LEAST_CELL subjects have or, in a small cohort, all."""
    sizes = dict(zip(factor.levels, _level_sizes(factor, columns), strict=False))
    if sum(sizes.values()) < SMALLEST_COARSENED:
        return levels
    if common := tuple(level for level in levels if sizes[level] >= LEAST_CELL):
        return common
    raise DataError(
        f"Every level of covariate {node.text} has under {LEAST_CELL} subjects, so its effects "
        "would be their own values. Merge levels, or remove it."
    )


def _is_coded(node: Node, columns: Columns) -> bool:
    if isinstance(node, Call) and node.function == "baseline" and node.arguments:
        return _is_coded(node.arguments[0], columns)
    return isinstance(node, Name) and columns.is_coded(node.column)


def _check_size(size: int, node: Node) -> None:
    if size > MAX_PREDICTORS:
        raise FormulaError(
            f"{node.text[:80]} expands to more than {MAX_PREDICTORS:,} columns. Drop interactions, "
            "and check that no identifier or number is read as labels."
        )


def _unique(terms: Iterable[Product]) -> list[Product]:
    found: dict[frozenset[Node], Product] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def _combine(terms: list[Product], parts: Iterable[Node]) -> list[Product]:
    """Add and remove each part's terms in turn."""
    for part in parts:
        match part:
            case Call("+", inner):
                terms = _combine(terms, inner)
            case Constant(0.0):
                terms = [term for term in terms if term]
            case Call("-", (removed,)):
                gone = {frozenset(term) for term in _expand(removed)}
                terms = [term for term in terms if frozenset(term) not in gone]
            case _:
                terms = _unique(terms + _expand(part))
        _check_size(len(terms), part)
    return terms


def _cross(left: list[Product], right: list[Product], node: Node) -> list[Product]:
    _check_size(len(left) * len(right) // 2, node)
    return _unique(tuple(dict.fromkeys(a + b)) for a, b in product(left, right))


def _expand(node: Node) -> list[Product]:
    match node:
        case Constant(1.0):
            return [()]
        case Call("(", inner):
            return _combine([], inner)
        case Call(":" | "*" | "/" as operator, (first, second)):
            left, right = _expand(first), _expand(second)
            outer = [tuple(dict.fromkeys(sum(left, ())))] if operator == "/" else left
            alone = {":": [], "*": left + right, "/": left}[operator]
            return _unique(alone + _cross(outer, right, node))
        case Call("^", (Call("(") as base, Constant(2.0 | 3.0 | 4.0 as order))):
            each = _expand(base)
            return reduce(lambda so_far, _: _cross(so_far, each, node), range(1, int(order)), each)
        case Call("|"):
            raise FormulaError(f"Random effects such as ({node.text}) are not written; remove it.")
        case Constant() | Call("^" | "-"):
            raise FormulaError(f"{node.text} is not a covariate. For arithmetic, write I(...).")
    return [(node,)]
