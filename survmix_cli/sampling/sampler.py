"""The No-U-Turn sampler of nutpie, on survmix's own density."""

import timeit
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.start import effect_sizes, least_squares_starts
from survmix_cli.numerics.replicates import replicate
from survmix_cli.sampling.density import JointDensity
from survmix_cli.sampling.draws import Draws, too_divergent
from survmix_cli.sampling.priors import Priors, Stated
from survmix_cli.sampling.standardised import MOST_SIZE, Standardised

TUNING = 300
ACCEPTANCE = (0.7, 0.9, 0.99)  # steps are shortened until the chains can be trusted
KEPT = 2000
STEPS = 7  # in a typical draw
WORTH_WORKERS = 4.5  # seconds; each must import the sampler


class NoStart(Exception):
    """The density is not finite anywhere near the start."""


class Sampling(NamedTuple):
    chains: int
    draws: int
    seed: int
    jobs: int | None
    priors: Stated


def sample(prepared: Prepared, settings: Sampling) -> Draws:
    model = prepared.model
    density = JointDensity(model, Priors.of(prepared, settings.priors))
    start = np.zeros(density.size)
    start[density.fixed] = least_squares_starts(model)[-1]
    start[density.entries][density.diagonal] = np.log(np.expm1(effect_sizes(model)))
    standardised = Standardised(density, start) if density.size <= MOST_SIZE else None
    if standardised:
        start[standardised.free] = 0
    target = standardised or density
    one_call = min(timeit.repeat(lambda: target(start), number=1, repeat=5))
    long = one_call * STEPS * (settings.draws + TUNING) * settings.chains > WORTH_WORKERS
    for acceptance in ACCEPTANCE:
        chain, last = Chain(target, start, settings.draws, acceptance), acceptance == ACCEPTANCE[-1]
        points, divergences = _run_chains(chain, settings, long, to_the_end=last)
        if not too_divergent(divergences, settings.chains * settings.draws):
            break
    return _diagnosed(prepared, density, np.array(points), divergences)


def _run_chains(
    chain: Chain, settings: Sampling, long: bool, to_the_end: bool
) -> tuple[list[Array], int]:
    """Their points and divergences. Once the sample is spoilt, further chains would be wasted."""
    points, divergences, seed = list[Array](), 0, np.random.SeedSequence(settings.seed)
    for drawn, count in replicate(chain, settings.chains, 1, seed, settings.jobs, long):
        points.append(drawn)
        divergences += count
        if too_divergent(divergences, settings.chains * settings.draws) and not to_the_end:
            break
    return points, divergences


@dataclass(frozen=True)
class Chain:
    density: JointDensity | Standardised
    start: Array
    draws: int
    acceptance: float

    def __call__(self, _: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Its points, and how many diverged."""
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        density, start = self.density, self.start
        natural = density.natural if isinstance(density, Standardised) else np.asarray
        compiled = from_pyfunc(
            len(start),
            lambda: np.errstate(all="ignore")(density),  # an overflow is a rejected step
            lambda *_: lambda point: {"point": natural(point)},
            [np.dtype(float)],
            [start.shape],
            ["point"],
            make_initial_point_fn=lambda seed: (
                start + np.random.default_rng(seed).normal(0, 0.3, len(start))
            ),
        )
        running = nutpie.sample(
            compiled,
            chains=1,
            draws=self.draws,
            tune=TUNING,
            seed=int(rng.integers(2**32)),
            target_accept=self.acceptance,
            adaptation="low_rank" if isinstance(density, JointDensity) else "diag",
            maxdepth=8 if isinstance(density, Standardised) else 10,
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        try:
            trace = running.wait()
        except RuntimeError as error:
            if "initialization" in str(error):
                raise NoStart from None
            raise
        except KeyboardInterrupt:  # left to itself, nutpie answers Ctrl-C with half a sample
            running.cancel()
            raise
        return trace.posterior["point"].to_numpy()[0], int(trace.sample_stats["diverging"].sum())


def _diagnosed(prepared: Prepared, density: JointDensity, points: Array, divergences: int) -> Draws:
    from arviz_stats import ess, rhat

    model = prepared.model
    chains = density.theta(points)
    flat = points.reshape(-1, density.size)
    reported = [
        chains[..., span] @ basis.to_natural[basis.independent].T
        for span, basis in zip(model.spans, prepared.bases, strict=True)
    ]
    reported.append(chains[..., model.coefficients :])
    each = np.moveaxis(np.concatenate(reported, axis=-1), -1, 0)
    r_hat = np.array([rhat(x) for x in each])
    sizes = np.array([min(ess(x), ess(x, method="tail", prob=(0.05, 0.95))) for x in each])
    kept = np.arange(0, len(flat), -(-len(flat) // KEPT))
    return Draws(model, chains, kept, density.effects(flat[kept]), r_hat, sizes, divergences)
