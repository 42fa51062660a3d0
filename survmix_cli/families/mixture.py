"""A row is in a special state, such as being cured, or else follows its distribution."""

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, softplus, where


def log_mixture(logit: Jet, ordinary: Jet, could_be_special: Array) -> Jet:
    """log[p·f + (1 − p)·could_be_special], given logit p and log f."""
    joint = logit + ordinary
    return where(could_be_special, softplus(joint), joint) - softplus(logit)
