"""Ray's private names."""

import os

from qsweep.cluster.environment import RAY_SETTINGS


def load_ray() -> None:
    """Import Ray with settings that keep it off the network, and have it read the current token."""
    os.environ.update(RAY_SETTINGS)
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Ray reads these variables on import, which the caller may have done already.
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    AuthenticationTokenLoader.instance().reset_cache()
