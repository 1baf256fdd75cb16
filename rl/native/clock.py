"""The monotonic clock, which compiled code reads without the interpreter."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


def nanoseconds() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC)


@intrinsic
def _clock_gettime(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word, whole = ir.IntType(64), cgutils.int32_t
        now = cgutils.alloca_once(builder, ir.ArrayType(word, 2))
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(whole, [whole, now.type]), "clock_gettime"
        )
        builder.call(function, [whole(time.CLOCK_MONOTONIC), now])
        seconds, rest = cgutils.unpack_tuple(builder, builder.load(now), 2)
        return builder.add(builder.mul(seconds, word(10**9)), rest)

    return types.int64(), emit


overload(nanoseconds)(lambda: lambda: _clock_gettime())
