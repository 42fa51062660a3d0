"""The No-U-Turn sampler of nutpie, on survmix's own density."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.start import effect_sizes, least_squares_starts, with_effects
from survmix_cli.likelihoods.hierarchical import Profiled
from survmix_cli.numerics.replicates import replicate
from survmix_cli.sampling import density, standardised
from survmix_cli.sampling.draws import Draws, too_divergent
from survmix_cli.sampling.parabola import Parabola, fit_parabola
from survmix_cli.sampling.priors import Priors, Stated

TUNING = 300
ACCEPTANCE = (0.7, 0.9, 0.99)  # steps are shortened until the chains can be trusted
KEPT = 2000
MOST_WORK = 2e6  # of factorising the parabola, beyond which that costs more than it saves


class NoStart(Exception):
    """The density is not finite anywhere near the start."""


class Sampling(NamedTuple):
    chains: int
    draws: int
    seed: int
    jobs: int | None
    priors: Stated


def sample(prepared: Prepared, settings: Sampling) -> Draws:
    model, priors = prepared.model, Priors.of(prepared, settings.priors)
    profiled, sizes = Profiled(model), effect_sizes(model)
    theta = with_effects(model, least_squares_starts(model)[-1], sizes)
    start, parabola = np.append(theta, profiled.kept), None
    start[model.diagonal] = np.log(np.expm1(sizes))
    if len(profiled.kept) * model.coefficients**2 + profiled.layout.pattern.work < MOST_WORK:
        parabola = fit_parabola(profiled, priors, theta)
    if parabola and parabola.pattern.work < MOST_WORK:
        start[: model.coefficients] = 0
    else:
        parabola = None
    for acceptance in ACCEPTANCE:
        chain = Chain(profiled, priors, parabola, start, settings.draws, acceptance)
        points, divergences = _run_chains(chain, settings, to_the_end=acceptance == ACCEPTANCE[-1])
        if not too_divergent(divergences, settings.chains * settings.draws):
            break
    return _diagnosed(prepared, profiled, np.array(points), divergences)


def _run_chains(chain: Chain, settings: Sampling, to_the_end: bool) -> tuple[list[Array], int]:
    """Their points and divergences. Once the sample is spoilt, further chains would be wasted."""
    points, divergences, seed = list[Array](), 0, np.random.SeedSequence(settings.seed)
    for drawn, count in replicate(chain, settings.chains, 1, seed, settings.jobs, compiled=True):
        points.append(drawn)
        divergences += count
        if too_divergent(divergences, settings.chains * settings.draws) and not to_the_end:
            break
    return points, divergences


@dataclass(frozen=True)
class Chain:
    profiled: Profiled
    priors: Priors
    parabola: Parabola | None
    start: Array
    draws: int
    acceptance: float

    def functions(self) -> tuple[Callable[[Array], tuple[float, Array]], Callable[[Array], Array]]:
        """The log-density with its gradient, and a point as θ and u. They have working space of their own."""
        target: Any = density.JointDensity(
            self.profiled.model, self.profiled.clone().joint, self.priors
        )
        kernels: Any = standardised if self.parabola else density
        if self.parabola:
            target = standardised.Standardised(target, self.parabola)

        def with_gradient(point: Array) -> tuple[float, Array]:
            return kernels.log_density(gradient := np.zeros(len(point)), target, point), gradient

        def natural(point: Array) -> Array:
            kernels.set_natural(moved := np.empty(len(point)), target, point)
            return moved

        with_gradient(self.start)  # any compiling is done here, where the user is told of it
        natural(self.start)
        return with_gradient, natural

    def __call__(self, _: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Its points, and how many diverged."""
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

        (with_gradient, natural), start = self.functions(), self.start
        compiled = from_pyfunc(
            len(start),
            lambda: with_gradient,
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
            adaptation="diag" if self.parabola else "low_rank",
            maxdepth=8 if self.parabola else 10,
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


def _diagnosed(prepared: Prepared, profiled: Profiled, points: Array, divergences: int) -> Draws:
    from arviz_stats import ess, rhat

    model = prepared.model
    chains, flat = points[..., : model.size].copy(), points.reshape(-1, points.shape[-1])
    reported = [
        chains[..., span] @ basis.to_natural[basis.independent].T
        for span, basis in zip(model.spans, prepared.bases, strict=True)
    ]
    reported.append(chains[..., model.coefficients :])
    each = np.moveaxis(np.concatenate(reported, axis=-1), -1, 0)
    r_hat = np.array([rhat(x) for x in each])
    sizes = np.array([min(ess(x), ess(x, method="tail", prob=(0.05, 0.95))) for x in each])
    kept = np.arange(0, len(flat), -(-len(flat) // KEPT))
    effects = model.effects_of(
        flat[kept, : model.size], profiled.layout.by_effect(flat[kept, model.size :])
    )
    return Draws(model, chains, kept, effects, r_hat, sizes, divergences)
