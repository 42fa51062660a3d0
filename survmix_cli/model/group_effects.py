"""Predicted random effects."""

from typing import NamedTuple

from survmix_cli.arrays import Array


class GroupEffects(NamedTuple):
    """For each random effect, its predicted value and SD in every group."""

    means: list[Array]
    deviations: list[Array]
