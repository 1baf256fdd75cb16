import logging
import os
from unittest import mock

import pytest

from qsweep.sweeps.store.locations import open_storage

from .s3_servers import Proxy


@pytest.fixture(scope="session")
def moto_port():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def s3(moto_port):
    """A proxy before an S3 server, which this process and its children use. `location` is in an empty bucket."""
    with Proxy(moto_port) as proxy, mock.patch.dict(os.environ, proxy.variables):
        proxy.location = f"{proxy.new_bucket()}/a sweep"
        # pyarrow makes a client with the GIL held, once no request is under way, and these servers need the GIL.
        open_storage(proxy.location).names()
        yield proxy
