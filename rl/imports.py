"""Importing users' code by name, and saying where in it a failure lies."""

import signal
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from qsweep.rl.spelling import suggestion

_LIBRARIES = (str(Path(__file__).parent), sysconfig.get_path("stdlib"), "<frozen")


def is_library(file: str) -> bool:
    """Whether code is not the user's own, but this package's, an installed package's or Python's."""
    return file.startswith(_LIBRARIES) or not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def import_attribute(name: str) -> Any:
    """What `module:attribute` names. Raises ValueError with the remedy."""
    module, _, attributes = name.partition(":")
    if not module or not attributes:
        raise ValueError(f"{name} must have the form module:attribute, such as mine:Net for the class Net in mine.py")
    found = import_user_module(module, name)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            raise ValueError(f"{name}: {module} has no {attribute}.{suggestion(attribute, dir(found))}")
        found = getattr(found, attribute)
    return found


def import_user_module(module: str, name: str) -> ModuleType:
    """The module that the setting's value `name` asks for."""
    if module.endswith(".py") or "/" in module:
        raise ValueError(f"{name}: name a module as `import` does, such as {Path(module).stem}, not as a file")
    try:
        return import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            remedy = f"Put {module.replace('.', '/')}.py beside the spec, or install its package"
            raise ValueError(f"{name}: there is no module {module}. {remedy}") from error
        raise blame(error, f"{name}: importing {module} failed") from error


@contextmanager
def blaming(failure: str) -> Iterator[None]:
    """Turn whatever a user's code raises, `sys.exit` included, into a ValueError that starts with `failure`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise blame(error, failure) from error


def blame(error: BaseException, failure: str) -> ValueError:
    """The error to raise for `error`, with the user's own line. Lack of memory and SIGTERM are raised as they are."""
    frames = list(traceback.walk_tb(error.__traceback__))
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    if isinstance(error, MemoryError) or any(frame.f_code is handler for frame, _ in frames):
        raise error
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    own = [f" at {Path(file).name}, line {line}" for file, line in places if not is_library(file)]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        cause = f"it called sys.exit({error.code!r})"
    return ValueError(f"{failure}{own[-1] if own else ''}: {cause}")
