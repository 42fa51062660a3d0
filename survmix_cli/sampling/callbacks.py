"""A density's kernels as nutpie calls them: from its own threads, with no Python in between."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.numerics.compiler.calls import at_pointer
from survmix_cli.numerics.compiler.kernel import address_for_c, called_from_c
from survmix_cli.numerics.compiler.struct import Struct
from survmix_cli.numerics.dense import total_of
from survmix_cli.sampling import density, standardised
from survmix_cli.sampling.density import log_density as plain_density
from survmix_cli.sampling.density import set_natural as plain_natural
from survmix_cli.sampling.standardised import log_density as standardised_density
from survmix_cli.sampling.standardised import set_natural as standardised_natural

REJECTED = 3  # nutpie takes a positive code as a divergence, and goes on


@called_from_c
def _plain_density(size: int, point: Any, gradient: Any, value: Any, at: Any) -> int:
    value[0] = plain_density(at_pointer(gradient, size), at, at_pointer(point, size))
    return 0 if math.isfinite(value[0] + total_of(at_pointer(gradient, size))) else REJECTED


@called_from_c
def _standardised_density(size: int, point: Any, gradient: Any, value: Any, at: Any) -> int:
    value[0] = standardised_density(at_pointer(gradient, size), at, at_pointer(point, size))
    return 0 if math.isfinite(value[0] + total_of(at_pointer(gradient, size))) else REJECTED


@called_from_c
def _plain_draw(size: int, _: int, point: Any, natural: Any, at: Any) -> int:
    plain_natural(at_pointer(natural, size), at, at_pointer(point, size))
    return 0


@called_from_c
def _standardised_draw(size: int, _: int, point: Any, natural: Any, at: Any) -> int:
    standardised_natural(at_pointer(natural, size), at, at_pointer(point, size))
    return 0


CALLBACKS: dict[type[Struct], tuple[Any, Any]] = {
    density.JointDensity: (_plain_density, _plain_draw),
    standardised.Standardised: (_standardised_density, _standardised_draw),
}


def for_nutpie(target: Struct, size: int, first_point: Callable[[int], Array]) -> Any:
    """A model for one chain, whose draws are θ and then u."""
    from nutpie.compile_pymc import CompiledPyMCModel

    log_density, draw = CALLBACKS[type(target)]
    return CompiledPyMCModel(
        compiled_logp_func=SimpleNamespace(address=address_for_c(log_density, 1, 3, target)),
        compiled_expand_func=SimpleNamespace(address=address_for_c(draw, 2, 2, target)),
        user_data=np.frombuffer(target._words, np.int64),
        initial_point_func=first_point,
        shape_info=(["point"], [slice(size)], [(size,)]),
        _shapes={"point": (size,)},
        _n_dim=size,
        n_expanded=size,
        dims={},
        _coords={},
        shared_data={"target": target},  # so that it lives as long as the model
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )
