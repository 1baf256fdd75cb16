"""Short float vectors for numba, which would not keep a tile of a product in registers by itself.

A vector's width is the length of a tuple, `lanes`: a length is part of a tuple's type, so it is known when compiling.
LLVM maps any width onto the processor's own registers. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = tuple[int, ...]


def lanes_for(channels: int) -> Lanes:
    """The widest vector, up to 16, that divides a row of `channels`."""
    return (0,) * max(width for width in range(1, 17) if channels % width == 0)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _pointer(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    """To `width` elements at `array[row, column]`, the call's first three arguments."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    element = context.get_data_type(signature.args[0].dtype)
    return builder.bitcast(builder.gep(array.data, [offset]), ir.VectorType(element, width).as_pointer())


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    if isinstance(kind, Vector):
        return value
    undefined = ir.Constant(ir.VectorType(ir.FloatType(), width), None)
    first = builder.insert_element(undefined, context.cast(builder, value, kind, types.float32), cgutils.int32_t(0))
    return builder.shuffle_vector(first, undefined, ir.Constant(ir.VectorType(cgutils.int32_t, width), None))


def _is_matrix(array: Any) -> bool:
    return isinstance(array, types.Array) and array.ndim == 2 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`array[row, column : column + len(lanes)]` as floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_pointer(context, builder, signature, values, lanes.count), align=1)
        if array.dtype == types.float32:
            return vector
        convert = builder.sitofp if array.dtype.signed else builder.uitofp
        return convert(vector, ir.VectorType(ir.FloatType(), lanes.count))

    return (Vector(lanes.count)(array, row, column, lanes), emit) if _is_matrix(array) else None


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """The reverse of `load`. An array of integers takes only values that fit it, and truncates them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[3]
        if array.dtype != types.float32:
            whole = builder.fptosi(value, ir.VectorType(cgutils.int32_t, vector.width))
            value = builder.trunc(whole, ir.VectorType(context.get_data_type(array.dtype), vector.width))
        builder.store(value, _pointer(context, builder, signature, values, vector.width), align=1)
        return context.get_dummy_value()

    return (types.none(array, row, column, vector), emit) if _is_matrix(array) else None


def _masked(builder: Any, name: str, width: int, count: Any, returned: Any, before: list, after: list) -> Any:
    """A call of LLVM's masked load or store, on the first `count` of `width` lanes."""
    lanes = ir.Constant(ir.VectorType(cgutils.int32_t, width), list(range(width)))
    first = builder.insert_element(lanes, builder.trunc(count, cgutils.int32_t), cgutils.int32_t(0))
    mask = builder.icmp_signed("<", lanes, builder.shuffle_vector(first, first, ir.Constant(lanes.type, None)))
    arguments = [*before, cgutils.int32_t(4), mask, *after]
    form = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, form, f"llvm.masked.{name}.v{width}f32.p0"), arguments
    )


@intrinsic
def load_part(typing: Any, pointer: Any, count: Any, lanes: Any) -> Any:
    """Up to `count` floats, and zeros for the lanes after them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), lanes.count)
        source = builder.bitcast(values[0], kind.as_pointer())
        return _masked(builder, "load", lanes.count, values[1], kind, [source], [ir.Constant(kind, None)])

    return Vector(lanes.count)(pointer, types.intp, lanes), emit


@intrinsic
def store_part(typing: Any, pointer: Any, count: Any, vector: Any) -> Any:
    """Up to `count` floats. It is much quicker if that is all of them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target = builder.bitcast(values[0], values[2].type.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", values[1], values[1].type(vector.width))) as (whole, part):
            with whole:
                builder.store(values[2], target, align=4)
            with part:
                _masked(builder, "store", vector.width, values[1], ir.VoidType(), [values[2], target], [])
        return context.get_dummy_value()

    return types.none(pointer, types.intp, vector), emit


@intrinsic
def splat(typing: Any, value: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _as_vector(context, builder, values[0], value, lanes.count)

    return Vector(lanes.count)(value, lanes), emit


@intrinsic
def where_above(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(left > right, then, otherwise)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (
            _as_vector(context, builder, value, kind, left.width)
            for value, kind in zip(values, signature.args, strict=True)
        )
        return builder.select(builder.fcmp_ordered(">", a, b), c, d)

    return left(left, right, then, otherwise), emit


def _define_function(name: str) -> Any:
    @intrinsic
    def function(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(values[0].type, [values[0].type])
            llvm = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.width}f32")
            return builder.call(llvm, values)

        return vector(vector), emit

    return function


floor, square_root = _define_function("floor"), _define_function("sqrt")


def _define_arithmetic(function: Callable, instruction: str) -> None:
    @type_callable(function)
    def result(typing: Any) -> Callable:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        right = _as_vector(context, builder, values[1], signature.args[1], signature.args[0].width)
        return getattr(builder, instruction)(values[0], right, flags=("contract",))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)
