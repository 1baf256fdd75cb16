"""Eight floats in one register, for compiled loops that are too short for the compiler to vectorise.

Arrays are C-contiguous and addressed by flat index, with no bounds check. numba's cache does not notice edits to
this file: after one, touch the modules that import it.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_FLOATS = ir.VectorType(ir.FloatType(), 8)
_BYTES = ir.VectorType(ir.IntType(8), 8)
_INTS = ir.VectorType(ir.IntType(32), 8)

# The first parameter of an intrinsic is numba's, and callers leave it out.
_instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _FLOATS)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, to: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), to.as_pointer())


def _call(builder: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(args))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f32"), args)


def _holds_lanes(array: Any) -> bool:
    return array.layout == "C" and array.dtype in (types.float32, types.uint8)


@_instruction
def zeros(_: Any) -> Any:
    return Lanes()(), lambda *_: ir.Constant(_FLOATS, [0.0] * 8)


@_instruction
def load(_: Any, array: Any, index: Any) -> Any:
    """array.flat[index : index + 8], of floats or bytes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if array.dtype == types.float32:
            return builder.load(_pointer(context, builder, signature, args, _FLOATS), align=4)
        return builder.uitofp(builder.load(_pointer(context, builder, signature, args, _BYTES), align=1), _FLOATS)

    return (Lanes()(array, types.intp), build) if _holds_lanes(array) else None


@_instruction
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """array.flat[index : index + 8] = lanes, which for an array of bytes have been through `to_grey`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = args[2] if array.dtype == types.float32 else builder.trunc(builder.fptosi(args[2], _INTS), _BYTES)
        builder.store(value, _pointer(context, builder, signature, args, value.type), align=1)

    return (types.void(array, types.intp, lanes), build) if _holds_lanes(array) else None


@_instruction
def load_word(_: Any, array: Any, index: Any) -> Any:
    """The eight bytes from array.flat[index] as one integer."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, ir.IntType(64)), align=1)

    return (types.int64(array, types.intp), build) if array.layout == "C" else None


@_instruction
def add_scaled(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor * lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_FLOATS, None), args[1], ir.IntType(32)(0))
        spread = builder.shuffle_vector(first, first, ir.Constant(_INTS, None))
        return _call(builder, "fmuladd", spread, args[2], args[0])

    return total(total, types.float32, lanes), build


@_instruction
def to_grey(_: Any, lanes: Any) -> Any:
    """Rounded half up, and clipped to 0..255."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half, black, white = (ir.Constant(_FLOATS, [level] * 8) for level in (0.5, 0.0, 255.0))
        value = _call(builder, "floor", builder.fadd(args[0], half))
        value = builder.select(builder.fcmp_ordered(">", value, black), value, black)
        return builder.select(builder.fcmp_ordered("<", value, white), value, white)

    return lanes(lanes), build
