"""Survival and mixed models for designed experiments. `run` is the way in from Python."""

from typing import TYPE_CHECKING, Any

from survmix_cli.errors import EstimationError, InputError
from survmix_cli.version import VERSION as __version__

if TYPE_CHECKING:
    from survmix_cli.api import run

__all__ = ["EstimationError", "InputError", "__version__", "run"]


def __getattr__(name: str) -> Any:
    if name == "run":  # imported on first use, so that `survmix --help` need not wait for it
        from survmix_cli.api import run

        return run
    raise AttributeError(name)
