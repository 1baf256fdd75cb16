"""numba's `njit`, with a cache of machine code that cannot be stale or mixed.

numba's own cache notices an edit only in the file that defines a function, and not in those that it inlines. It also
keeps an index that processes rewrite without a lock. Here a file's name is a hash of all that its code depends on, so
there is no index, and any process may write it.
"""

import hashlib
import os
import pickle
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_COMPILED_PACKAGES = ("rl", "pca")
_UNUSED_SECONDS = 30 * 86_400  # after which the code of another version or processor is removed


def njit(function: Callable[..., Any] | None = None, /, *, cache: bool = False, **options: Any) -> Any:
    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        if cache and not numba.config.DISABLE_JIT:
            dispatcher._cache = _Cache(function)
        return dispatcher

    return compiled(function) if function else compiled


class _Cache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        function, folder = self._function, _folder()
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        key = function.__module__, function.__code__.co_firstlineno, str(signature), codegen.magic_tuple(), closure
        return folder and folder / f"{function.__name__}-{_hash(repr(key).encode())}"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        context.refresh()
        try:
            content = path.read_bytes() if (path := self._path(signature, context.codegen())) else b""
        except OSError:
            return None
        checksum, _, payload = content.partition(b"\n")
        if checksum.decode(errors="replace") != _hash(payload):  # as after a power cut
            return None
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__name__} holds an address of this process, so it cannot be cached")
        if path := self._path(signature, result.codegen):
            payload = dumps(result._reduce())
            with suppress(OSError):  # a full disk only costs time
                (draft := path.with_name(secrets.token_hex(8))).write_bytes(_hash(payload).encode() + b"\n" + payload)
                draft.replace(path)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _build() -> str:
    """A name for our source, the compiler and the processor."""
    package = Path(__file__).parent
    sources = [path.read_bytes() for name in _COMPILED_PACKAGES for path in sorted((package / name).rglob("*.py"))]
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    tools = sys.version, numba.__version__, llvmlite.__version__, numpy.__version__, numba.config.BOUNDSCHECK
    return _hash(b"\0".join([*sources, repr((processor, tools)).encode()]))


_BUILD = _build()  # now, while the files are those that this process imports


@cache
def _folder() -> Path | None:
    """In the first place that this user alone can write to, since what lies there is run. None if there is none."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    places = [os.environ.get("NUMBA_CACHE_DIR", ""), home, tempfile.gettempdir()]
    for root in (Path(place, f"qsweep-kernels-{os.getuid()}") for place in places if Path(place).is_absolute()):
        with suppress(OSError):
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if (status := root.lstat()).st_uid == os.getuid() and not status.st_mode & 0o022:
                (root / _BUILD).mkdir(exist_ok=True)
                (root / _BUILD).touch()
                for other in root.iterdir():
                    with suppress(OSError):
                        if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                            shutil.rmtree(other)
                return root / _BUILD
    return None
