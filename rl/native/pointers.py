"""Pointers for compiled code. They spare it the making of views and the handling of negative indices."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer = Any


@intrinsic
def at(typing: Any, elements: Any, offset: Any) -> Any:
    """A pointer to the element `offset` places into a C-contiguous array, or past a pointer. Nothing checks bounds."""
    is_array = isinstance(elements, types.Array)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = context.make_array(elements)(context, builder, values[0]).data if is_array else values[0]
        return builder.gep(first, [values[1]])

    element = types.uint8 if elements.dtype == types.boolean else elements.dtype  # numba cannot point to a bool
    return types.CPointer(element)(elements, types.intp), emit


@intrinsic
def copy(typing: Any, source: Any, target: Any, count: Any) -> Any:
    """`count` elements, between pointers to places that do not overlap."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = context.get_abi_sizeof(context.get_data_type(source.dtype))
        cgutils.raw_memcpy(builder, values[1], values[0], values[2], size)
        return context.get_dummy_value()

    return (types.none(source, target, types.intp), emit) if source == target else None


@intrinsic
def clear(typing: Any, target: Any, count: Any) -> Any:
    """Set `count` elements to zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = context.get_abi_sizeof(context.get_data_type(target.dtype))
        cgutils.memset(builder, values[0], builder.mul(values[1], values[1].type(size)), 0)
        return context.get_dummy_value()

    return types.none(target, types.intp), emit


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start to bring this element into the cache. Many can be on their way at once."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [builder.bitcast(values[0], cgutils.voidptr_t), *map(cgutils.int32_t, (0, 3, 1))]  # data, to read
        form = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0"), arguments)
        return context.get_dummy_value()

    return types.none(pointer), emit
