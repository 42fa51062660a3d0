"""The No-U-Turn sampler of nutpie, on survmix's own density."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.start import effect_sizes, least_squares_starts, with_effects
from survmix_cli.likelihoods.hierarchical import Profiled
from survmix_cli.numerics.compiler.struct import Struct
from survmix_cli.numerics.replicates import replicate
from survmix_cli.sampling.callbacks import for_nutpie
from survmix_cli.sampling.density import JointDensity
from survmix_cli.sampling.draws import Draws, too_divergent
from survmix_cli.sampling.parabola import Parabola, fit_parabola
from survmix_cli.sampling.priors import Priors, Stated
from survmix_cli.sampling.standardised import Standardised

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

    def target(self) -> Struct:
        """What the density's kernels work in. Each chain needs its own."""
        plain = JointDensity(self.profiled.model, self.profiled.clone().joint, self.priors)
        return Standardised(plain, self.parabola) if self.parabola else plain

    def _first_point(self, seed: int) -> Array:
        return self.start + np.random.default_rng(seed).normal(0, 0.3, len(self.start))

    def __call__(self, _: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Its points, and how many diverged."""
        import nutpie

        compiled = for_nutpie(self.target(), len(self.start), self._first_point)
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
