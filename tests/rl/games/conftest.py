from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def habits():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parent)
        return import_module("habits")
