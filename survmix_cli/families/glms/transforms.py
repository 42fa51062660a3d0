"""Transformations that a response takes before a normal model is fitted to it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from survmix_cli.arrays import Array


class Transform(NamedTuple):
    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]  # kept within the response's range
    log_slope: Callable[
        [Array], Array
    ]  # the log Jacobian, which makes likelihoods comparable, Array]
    ratio: str | None = None


def _piepho(delta: float, p: Array) -> Array:
    return np.exp(delta / 2) * np.sinh(delta * (p - 0.5)) / delta if delta else p - 0.5


def _piepho_inverse(delta: float, z: Array) -> Array:
    return np.clip(0.5 + (np.arcsinh(delta * z * np.exp(-delta / 2)) / delta if delta else z), 0, 1)


def _piepho_log_slope(delta: float, p: Array) -> Array:
    return np.logaddexp(delta * p, delta * (1 - p)) - np.log(2)


def load_transform(name: str | None, delta: float | None = None) -> Transform:
    if name == "piepho":
        parts = (partial(f, delta or 0.0) for f in (_piepho, _piepho_inverse, _piepho_log_slope))
        return Transform(name, next(parts), next(parts), next(parts))
    return TRANSFORMS[name or "none"]


_ALL = (
    Transform("none", np.positive, np.positive, np.zeros_like),
    Transform("log", np.log, np.exp, lambda y: -np.log(y), "medians"),
    Transform("sqrt", np.sqrt, lambda z: np.maximum(z, 0) ** 2, lambda y: -np.log(4 * y) / 2),
    Transform("logit", special.logit, special.expit, lambda p: -np.log(p * (1 - p)), "odds"),
    Transform(
        "angular",
        lambda p: np.arcsin(np.sqrt(p)),
        lambda z: np.sin(np.clip(z, 0, np.pi / 2)) ** 2,
        lambda p: -np.log(4 * p * (1 - p)) / 2,
    ),
)
TRANSFORMS = {transform.name: transform for transform in _ALL}
