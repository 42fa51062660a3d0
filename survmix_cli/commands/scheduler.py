"""The connection to a Dask scheduler, for as long as a command runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from survmix_cli.errors import InputError, Problem, quoted
from survmix_cli.numerics.replicates import CLUSTER


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10, set_as_default=False)
    except ImportError:
        message = "this needs Dask. In the clone of survmix, run: pip install '.[dask]'"
        raise InputError(Problem("--scheduler", None, message)) from None
    except OSError, ValueError:
        message = f"no Dask scheduler answers at {quoted(address)}. Check the address, as in tcp://127.0.0.1:8786."
        raise InputError(Problem("--scheduler", None, message)) from None
    token = CLUSTER.set(client)
    try:
        yield
    finally:
        CLUSTER.reset(token)
        client.close()
