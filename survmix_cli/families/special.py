"""Special functions of jets."""

from scipy import special

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet


def log_gamma(x: Jet) -> Jet:
    value = special.gammaln(x.value)
    return x.chain(value, special.digamma(x.value), trigamma(x.value)) if x.first else Jet(value)


def trigamma(x: Array) -> Array:
    """ψ′(x) to ten digits, by recurrence and series: SciPy's polygamma is twenty times slower."""
    total = sum(1 / (x + shift) ** 2 for shift in range(7))
    r = 1 / (x + 7)
    r2 = r * r
    return total + r * (1 + r / 2 + r2 * (1 / 6 - r2 * (1 / 30 - r2 * (1 / 42 - r2 / 30))))
