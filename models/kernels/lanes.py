"""`Lanes`: eight floats that a kernel treats as one number.

numba leaves short loops and calls of exp unvectorised, and the likelihoods are made of both. Lanes are an
LLVM vector, which becomes whatever SIMD instructions the processor has. They support + − × ÷ with each other
and with scalars, and the functions below. Loads and stores take a contiguous array and a flat index,
unchecked.
"""

# pyright: basic, reportCallIssue=false, reportArgumentType=false

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8
_REAL = ir.VectorType(ir.DoubleType(), WIDTH)
_WHOLE = ir.VectorType(ir.IntType(64), WIDTH)
_INDEX = ir.IntType(32)
_FUSED = ("contract",)
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023


def padded(count: Any) -> Any:
    """A count, or counts, rounded up to whole lanes."""
    return -(-count // WIDTH) * WIDTH


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _REAL)


def _widen(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    scalar = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(ir.Constant(_REAL, ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


def _operation(emit: Callable, result: Any = _lanes) -> Any:
    """An intrinsic from a function that emits instructions for its arguments, scalars being widened."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

    typers = {
        2: lambda typing, a: (result(a), generate),
        3: lambda typing, a, b: (result(a, b), generate),
        5: lambda typing, a, b, c, d: (result(a, b, c, d), generate),
    }
    return intrinsic(typers[emit.__code__.co_argcount])


def _llvm(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(_REAL, [_REAL])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v8f64"), [value]
    )


def _sum(builder: Any, value: Any) -> Any:
    for half in (4, 2, 1):
        picks = (ir.Constant(ir.VectorType(_INDEX, half), list(range(at, at + half))) for at in (0, half))
        value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
    return builder.extract_element(value, _INDEX(0))


def _power_of_two(builder: Any, whole: Any) -> Any:
    # Adding 2^52 leaves a whole number in the low bits, from where it is shifted into the exponent.
    shifted = builder.fadd(whole, _REAL(2.0**MANTISSA_BITS + EXPONENT_BIAS))
    return builder.bitcast(builder.shl(builder.bitcast(shifted, _WHOLE), _WHOLE(MANTISSA_BITS)), _REAL)


def _exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _WHOLE), _WHOLE(MANTISSA_BITS))
    shifted = builder.bitcast(
        builder.or_(biased, _WHOLE((EXPONENT_BIAS + MANTISSA_BITS) << MANTISSA_BITS)), _REAL
    )
    return builder.fsub(shifted, _REAL(2.0**MANTISSA_BITS + EXPONENT_BIAS))


def _all_below(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.icmp_unsigned("==", bits, ir.IntType(WIDTH)(-1))


spread = _operation(lambda build, a: a)
total = _operation(lambda build, a: _sum(build, a), types.float64)
if_below = _operation(lambda build, a, b, yes, no: build.select(build.fcmp_ordered("<", a, b), yes, no))
all_below = _operation(_all_below, types.boolean)
minimum = _operation(lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))
maximum = _operation(lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))
absolute = _operation(lambda build, a: _llvm(build, "fabs", a))
floor = _operation(lambda build, a: _llvm(build, "floor", a))
sqrt = _operation(lambda build, a: _llvm(build, "sqrt", a))
power_of_two = _operation(_power_of_two)  # of whole numbers from −1022 to 1023
exponent = _operation(_exponent)  # floor(log2(x)), for positive x
_negate = _operation(lambda build, a: build.fneg(a))


def _register(instruction: str, *operators: Callable) -> None:
    apply = _operation(lambda build, a, b: getattr(build, instruction)(a, b, flags=_FUSED))

    def choose(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if _lanes in (a, b) else None

    for each in operators:
        overload(each, strict=False, jit_options={"forceinline": True})(choose)


_register("fadd", operator.add, operator.iadd)
_register("fsub", operator.sub, operator.isub)
_register("fmul", operator.mul, operator.imul)
_register("fdiv", operator.truediv, operator.itruediv)


@overload(operator.neg, strict=False, jit_options={"forceinline": True})
def _choose_negation(a: Any) -> Any:
    return (lambda a: _negate(a)) if a == _lanes else None


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    stored = ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH)
    return builder.bitcast(builder.gep(data, [arguments[1]]), stored.as_pointer()), stored


def _load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, stored = _address(context, builder, signature, arguments)
        value = builder.load(address, align=4, typ=stored)
        return value if stored == _REAL else builder.fpext(value, _REAL)

    if array.layout == "C" and isinstance(array.dtype, types.Float):
        return _lanes(array, types.intp), generate
    return None


def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments)[0], align=8)
        return context.get_dummy_value()

    if array.layout == "C" and array.dtype == types.float64:
        return types.none(array, types.intp, _lanes), generate
    return None


def _gather(typing: Any, matrix: Any, rows: Any, index: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, picks = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 1)
        )
        width, value = builder.extract_value(table.shape, 1), ir.Constant(_REAL, ir.Undefined)
        for lane in range(WIDTH):
            row = builder.load(builder.gep(picks.data, [builder.add(arguments[2], width.type(lane))]))
            element = builder.load(
                builder.gep(table.data, [builder.add(builder.mul(row, width), arguments[3])])
            )
            value = builder.insert_element(value, element, _INDEX(lane))
        return value

    if matrix.layout == rows.layout == "C" and (matrix.dtype, rows.dtype) == (types.float64, types.int64):
        return _lanes(matrix, rows, types.intp, types.intp), generate
    return None


load: Any = intrinsic(_load)  # array.flat[index : index + 8]
store: Any = intrinsic(_store)
gather: Any = intrinsic(_gather)  # matrix[rows[index : index + 8], column]
