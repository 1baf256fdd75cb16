"""Objects that compiled code and Python share, and whose methods each can call.

A subclass of `Struct` annotates the attributes that compiled code uses: numbers, arrays and other structs. Compiled
code sees None as an empty array, or as a struct that is false. It can call the methods that are marked:

- A `compiled` method is compiled once, for the types that it annotates, so no shape or setting compiles it again.
- A `callback` runs in the interpreter, and what it raises passes through compiled code unchanged.

Either kind may override the other. So one compiled loop serves every game and network, and runs Python only for those
that need it. numba's own `jitclass` cannot be cached, and its `StructRef` counts references at each use of an array.
"""

import ctypes
import inspect
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, NoReturn, Self, Union, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import NativeValue, box, lower_builtin, lower_cast, models, register_model, type_callable, unbox
from numba.np.numpy_support import as_dtype

from qsweep.jit import njit

# Arrays that are C-contiguous, by their elements and their number of axes.
Bools1 = Annotated[np.ndarray, types.boolean[::1]]
Bools2 = Annotated[np.ndarray, types.boolean[:, ::1]]
Bools3 = Annotated[np.ndarray, types.boolean[:, :, ::1]]
Bytes2 = Annotated[np.ndarray, types.uint8[:, ::1]]
Bytes3 = Annotated[np.ndarray, types.uint8[:, :, ::1]]
Ints1 = Annotated[np.ndarray, types.int64[::1]]
Ints2 = Annotated[np.ndarray, types.int64[:, ::1]]
Ints3 = Annotated[np.ndarray, types.int64[:, :, ::1]]
Floats1 = Annotated[np.ndarray, types.float32[::1]]
Floats2 = Annotated[np.ndarray, types.float32[:, ::1]]
Floats3 = Annotated[np.ndarray, types.float32[:, :, ::1]]
Floats4 = Annotated[np.ndarray, types.float32[:, :, :, ::1]]
Doubles1 = Annotated[np.ndarray, types.float64[::1]]
Doubles2 = Annotated[np.ndarray, types.float64[:, ::1]]
Doubles3 = Annotated[np.ndarray, types.float64[:, :, ::1]]
MaybeNone = Any  # as in typeshed. It lets compiled code, to which None is an empty array, use that array

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, NoneType: types.none}
_WORD = ir.IntType(64)
# Python owns every array, so compiled code allocates nothing and counts no references.
_LEAN: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
inner = njit(no_cpython_wrapper=True, **_LEAN)  # for a function that only compiled code calls
inlined = njit(no_cpython_wrapper=True, forceinline=True, **_LEAN)  # and that is too short to be worth a call


def compiled[Function: Callable[..., Any]](method: Function) -> Function:
    return njit(cache=True, **_LEAN)(callback(method))


def callback[Function: Callable[..., Any]](method: Function) -> Function:
    """Its arrays must be whole attributes, since a view made in compiled code is no Python object."""
    method.__dict__["shared"] = True
    return method


class Struct:
    """It is a row of 8-byte words: the address of its Python object, then those of a base class, then its own."""

    _numba_type_: _StructType
    _places: ClassVar[dict[str, tuple[int, Any]]] = {}  # each attribute's word, and its type or signature
    _size = 1

    def __init_subclass__(cls) -> None:
        cls._places, cls._size, cls._numba_type_ = dict(cls._places), cls._size, _StructType(cls)
        for name, hint in inspect.get_annotations(cls).items():
            if kind := _numba_type(hint):
                setattr(cls, name, (_Number if kind in _SCALARS.values() else _Reference)(name, cls._size, kind))
                cls._places[name] = cls._size, kind
                cls._size += 5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1
        for name, member in vars(cls).items():
            if getattr(member, "shared", False) and name not in cls._places:
                hints = get_type_hints(member, include_extras=True)
                cls._places[name] = cls._size, _numba_type(hints.pop("return"))(*map(_numba_type, hints.values()))
                cls._size += 1
                lower_builtin((Struct, name), _StructType, types.VarArg(types.Any))(_caller(name))

    def __new__(cls, *_: Any, **__: Any) -> Self:
        self = super().__new__(cls)
        memory = (ctypes.c_int64 * cls._size)(id(self), *_first_words(cls))  # type: ignore[arg-type]
        self._words, self._address = memory, ctypes.addressof(memory)
        self._doubles = memoryview(memory).cast("B").cast("d")
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} holds addresses, so it can be neither pickled nor copied")

    _words: Any
    _doubles: Any
    _address: int


@cache
def _first_words(cls: Any) -> list[int]:
    """The address of each compiled method, and zeros. They are compiled or loaded here."""
    words = [0] * cls._size
    for name, (word, signature) in cls._places.items():
        if hasattr(method := getattr(cls, name), "py_func"):
            if not method.overloads:
                owner: Any = next(base for base in cls.__mro__ if name in vars(base))
                method.compile(signature.return_type(owner._numba_type_, *signature.args))
                method.disable_compile()
            (result,) = method.overloads.values()
            words[word] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return words[1:]


def _numba_type(hint: Any) -> Any:
    """None for what only Python can use."""
    if get_origin(hint) in (Union, UnionType):
        return _numba_type(get_args(hint)[0])
    if get_origin(hint) is Annotated:
        return get_args(hint)[1]
    return _SCALARS.get(hint) or getattr(hint, "_numba_type_", None)


class _Number:
    def __init__(self, name: str, word: int, kind: Any) -> None:
        self.word, self.kind = word, {types.int64: int, types.float64: float, types.boolean: bool}[kind]

    def __get__(self, struct: Struct | None, _: type) -> Any:
        if struct is None:
            return self
        return struct._doubles[self.word] if self.kind is float else self.kind(struct._words[self.word])

    def __set__(self, struct: Struct, value: Any) -> None:
        (struct._doubles if self.kind is float else struct._words)[self.word] = self.kind(value)


class _Reference:
    """To an array or a struct. Python reads it from the object's dict, which also keeps it alive."""

    def __init__(self, name: str, word: int, kind: Any) -> None:
        self.name, self.word, self.kind = name, word, kind
        self.dtype = as_dtype(kind.dtype) if isinstance(kind, types.Array) else None

    def __set__(self, struct: Struct, value: Any) -> None:
        if self.dtype is None and (value is None or isinstance(value, self.kind.cls)):
            words = [value._address if value else 0]
        elif value is None:
            words = [0, id(None), *[0] * (3 + 2 * self.kind.ndim)]
        elif value.dtype == self.dtype and value.ndim == self.kind.ndim and value.flags.c_contiguous:
            words = [0, id(value), value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]
        else:
            raise TypeError(f"{type(struct).__name__}.{self.name} must be {self.kind}")
        struct._words[self.word : self.word + len(words)] = words
        struct.__dict__[self.name] = value


class _StructType(types.Type):
    def __init__(self, cls: type[Struct]) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        if isinstance(other, _StructType) and issubclass(self.cls, other.cls):
            return Conversion.safe
        return None


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@lower_cast(_StructType, _StructType)
def _as_base(context: Any, builder: Any, source: Any, target: Any, struct: Any) -> Any:
    return struct


@unbox(_StructType)
def _from_python(kind: Any, value: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(value, "_address")
    struct = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(struct)


@box(_StructType)
def _to_python(kind: Any, struct: Any, c: Any) -> Any:
    c.pyapi.incref(value := c.builder.inttoptr(c.builder.load(struct), c.pyapi.pyobj))
    return value


@type_callable(bool)
def _truth_type(typing: Any) -> Callable:
    return lambda struct: types.boolean if isinstance(struct, _StructType) else None


@lower_builtin(bool, _StructType)
def _truth(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, values[0])


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        _, kind = struct.cls._places.get(name, (0, None))
        if kind is None or isinstance(kind, types.Type):
            return kind

        class Method(AbstractTemplate):
            key = Struct, name

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return kind.replace(recvr=struct) if len(arguments) == len(kind.args) else None

        return types.BoundFunction(Method, struct)


def _place(context: Any, builder: Any, struct: Any, word: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [_WORD(word)]), context.get_data_type(kind).as_pointer())


@imputils.lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, owner: _StructType, struct: Any, name: str) -> Any:
    word, kind = owner.cls._places[name]
    return context.unpack_value(builder, kind, _place(context, builder, struct, word, kind))


@imputils.lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    word, kind = signature.args[0].cls._places[name]
    assert kind in _SCALARS.values(), "compiled code may assign only numbers"
    value = context.cast(builder, values[1], signature.args[1], kind)
    context.pack_value(builder, kind, value, _place(context, builder, values[0], word, kind))


def _caller(name: str) -> Callable:
    """Emits a call through the method's address, which is zero for a method in Python."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, returned = context.call_conv, signature.return_type
        address = builder.load(builder.gep(values[0], [_WORD(signature.args[0].cls._places[name][0])]))
        result = cgutils.alloca_once(builder, context.get_value_type(returned))
        with builder.if_else(cgutils.is_not_null(builder, address)) as (native, interpreted):
            with native:
                function = builder.inttoptr(
                    address, convention.get_function_type(returned, signature.args).as_pointer()
                )
                status, value = convention.call_function(builder, function, returned, signature.args, values)
                with cgutils.if_unlikely(builder, status.is_error):
                    convention.return_status_propagate(builder, status)
                builder.store(value, result)
            with interpreted:
                builder.store(_call_python(context, builder, name, signature, values), result)
        return builder.load(result)

    return emit


def _call_python(context: Any, builder: Any, name: str, signature: Any, values: Any) -> Any:
    api, codes = context.get_python_api(builder), ""
    arguments: list[Any] = []
    for kind, value in zip(signature.args, values, strict=True):
        if isinstance(kind, _StructType):
            code, value = "O", builder.inttoptr(builder.load(value), api.pyobj)
        elif isinstance(kind, types.Array):
            code, value = "O", context.make_array(kind)(context, builder, value).parent
        elif kind == types.float64:
            code = "d"
        else:
            code, value = "L", context.cast(builder, value, kind, types.int64)
        codes, arguments = codes + code, [*arguments, value]
    texts = [context.insert_const_string(builder.module, text) for text in (name, f"({codes[1:]})")]
    form = ir.FunctionType(api.pyobj, [api.pyobj, api.cstring, api.cstring], var_arg=True)
    call = cgutils.get_or_insert_function(builder.module, form, "PyObject_CallMethod")
    result = builder.call(call, [arguments[0], *texts, *arguments[1:]])
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        context.call_conv.return_exc(builder)
    returned = signature.return_type
    value = context.get_dummy_value() if returned == types.none else api.to_native_value(returned, result).value
    api.decref(result)
    return value
