"""Arithmetic on 64 subjects at once, for kernels.

A `Lanes` value is one row of a float32 array of 64 columns, held in vector registers. Kernels
combine rows with `+`, `-`, `*`, `/` and the functions here, whose Python bodies say what they mean.
numba leaves `exp` and `log` unvectorised, so `exp2` and `log2` are polynomials.

Only the public `numba.extending` and llvmlite are used, so this serves every release of numba.
"""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from dpmstat.arrays import Floats

WIDTH = 64
FLOOR = -100.0
"""`exp2` treats anything lower as this."""

Lanes: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(ir.IntType(32), WIDTH)
# Chebyshev interpolants of 2**x on [-1/2, 1/2] and log2(1 + x) on [0, 1], good to 4e-6.
_EXP2 = np.polynomial.Chebyshev.interpolate(np.exp2, 4, (-0.5, 0.5))
_LOG2 = np.polynomial.Chebyshev.interpolate(lambda x: np.log2(1 + x), 6, (0, 1))


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def rows(count: int) -> Floats:
    """A zeroed array of `count` rows, aligned to cache lines."""
    raw = np.zeros(count * WIDTH + 16, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + count * WIDTH].reshape(count, WIDTH)


def _argument(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Floats fill every lane; an array stands for the address of its first row."""
    if isinstance(kind, types.Float):
        single = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(ir.Constant(_FLOATS, None), single, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.Constant(_INTS, None))
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, value).data
        return builder.bitcast(data, _FLOATS.as_pointer())
    return value


def _compiled(
    result: Any, build: Callable[..., Any], *forms: Sequence[Any]
) -> Callable[[Function], Function]:
    """Teach numba that, on arguments of these forms, the decorated function is `build`."""

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        pairs = zip(call.args, values, strict=True)
        built = build(builder, *(_argument(context, builder, *pair) for pair in pairs))
        return context.get_dummy_value() if result is types.none else built

    def register(function: Function) -> Function:
        def result_for(*args: Any) -> Any:
            fits = any(len(f) == len(args) and all(map(isinstance, args, f)) for f in forms)
            return result if fits else None

        vars(result_for)["__signature__"] = inspect.signature(function)  # numba binds by name
        type_callable(function)(lambda context: result_for)
        for form in forms:
            lower_builtin(function, *form)(lower)
        return function

    return register


def _all(value: float) -> Any:
    kind = _INTS if isinstance(value, int) else _FLOATS
    return ir.Constant(kind, [value] * WIDTH)


def _call(builder: Any, name: str, result: Any, *args: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = builder.module.declare_intrinsic(f"llvm.{name}.v{WIDTH}f32", fnty=kind)
    return builder.call(function, args, **flags)


def _polynomial(builder: Any, series: np.polynomial.Chebyshev, x: Any) -> Any:
    *lower, highest = map(float, series.convert(kind=np.polynomial.Polynomial).coef)
    value = _all(highest)
    for coefficient in reversed(lower):
        value = _call(builder, "fmuladd", _FLOATS, value, x, _all(coefficient))
    return value


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _exp2(builder: Any, x: Any) -> Any:
    x = _maximum(builder, x, _all(FLOOR))
    whole = _call(builder, "rint", _FLOATS, x)
    mantissa = builder.bitcast(_polynomial(builder, _EXP2, builder.fsub(x, whole)), _INTS)
    exponent = builder.shl(builder.fptosi(whole, _INTS), _all(23))
    return builder.bitcast(builder.add(mantissa, exponent), _FLOATS)


def _log2(builder: Any, x: Any) -> Any:
    bits = builder.bitcast(x, _INTS)
    exponent = builder.sitofp(builder.sub(builder.ashr(bits, _all(23)), _all(127)), _FLOATS)
    mantissa = builder.or_(builder.and_(bits, _all(2**23 - 1)), _all(127 << 23))
    fraction = builder.fsub(builder.bitcast(mantissa, _FLOATS), _all(1.0))
    return builder.fadd(exponent, _polynomial(builder, _LOG2, fraction))


def _total(builder: Any, x: Any) -> Any:
    single = ir.FloatType()
    summed = _call(builder, "vector.reduce.fadd", single, single(0), x, fastmath=("reassoc",))
    return builder.fpext(summed, ir.DoubleType())


_ONE = (_LanesType,)
_TWO = ((_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType))
_ROW = (types.Array, types.Integer)

for _build, _operators in (
    (ir.IRBuilder.fadd, (operator.add, operator.iadd)),
    (ir.IRBuilder.fsub, (operator.sub, operator.isub)),
    (ir.IRBuilder.fmul, (operator.mul, operator.imul)),
    (ir.IRBuilder.fdiv, (operator.truediv,)),
):
    for _operator in _operators:
        _compiled(_LANES, _build, *_TWO)(_operator)


@_compiled(_LANES, lambda b, array, row: b.load(b.gep(array, [row]), align=4), _ROW)
def load(array: Floats, row: int) -> Lanes:
    return array[row].copy()


@_compiled(types.none, lambda b, a, r, x: b.store(x, b.gep(a, [r]), align=4), (*_ROW, _LanesType))
def store(array: Floats, row: int, value: Lanes) -> None:
    array[row] = value


@_compiled(_LANES, lambda _, x: x, (types.Float,))
def fill(value: float) -> Lanes:
    return np.full(WIDTH, value, np.float32)


@_compiled(_LANES, _maximum, *_TWO)
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return np.maximum(a, b)


@_compiled(_LANES, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), _all(1.0), _all(0.0)), *_TWO)
def below(a: Lanes, b: Lanes) -> Lanes:
    return np.less(a, b).astype(np.float32)


@_compiled(_LANES, lambda b, x: _call(b, "sqrt", _FLOATS, x), _ONE)
def sqrt(x: Lanes) -> Lanes:
    return np.sqrt(x)


@_compiled(_LANES, _exp2, _ONE)
def exp2(x: Lanes) -> Lanes:
    return np.exp2(np.maximum(x, FLOOR))


@_compiled(_LANES, _log2, _ONE)
def log2(x: Lanes) -> Lanes:
    """The logarithm, which is -127 at zero."""
    return np.log2(np.maximum(x, 2.0**-127))


@_compiled(types.float64, _total, _ONE)
def total(x: Lanes) -> float:
    return float(x.sum())
