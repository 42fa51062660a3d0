"""The No-U-Turn sampler of nutpie, on survmix's own density."""

import warnings
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.bayes.density import JointDensity
from survmix_cli.estimation.bayes.draws import Draws
from survmix_cli.estimation.bayes.priors import Priors, Stated
from survmix_cli.estimation.bayes.standardised import MOST_SIZE, Standardised
from survmix_cli.estimation.prepared import Prepared
from survmix_cli.estimation.start import effect_sizes, least_squares_starts

TUNING = 300
ACCEPTANCE = (0.8, 0.95, 0.995)  # steps are shortened until the chains can be trusted
KEPT = 2000


class Sampling(NamedTuple):
    chains: int
    draws: int
    seed: int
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
    for acceptance in ACCEPTANCE:
        draws = _diagnosed(
            prepared, density, *_run(standardised or density, start, settings, acceptance)
        )
        if not draws.diverged:
            break
    return draws


def _run(
    density: JointDensity | Standardised, start: Array, settings: Sampling, acceptance: float
) -> tuple[Array, int]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's news of itself
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

    natural = density.natural if isinstance(density, Standardised) else np.asarray
    compiled = from_pyfunc(
        len(start),
        lambda: np.errstate(all="ignore")(density),  # an overflow is a rejected step
        lambda *_: lambda point: {"point": natural(point)},
        [np.dtype(float)],
        [start.shape],
        ["point"],
        make_initial_point_fn=lambda seed: (
            start + np.random.default_rng(seed).normal(0, 0.2, len(start))
        ),
    )
    running = nutpie.sample(
        compiled,
        chains=settings.chains,
        draws=settings.draws,
        tune=TUNING,
        seed=int(np.random.SeedSequence(settings.seed).generate_state(1)[0]),
        target_accept=acceptance,
        low_rank_modified_mass_matrix=isinstance(density, JointDensity),
        cores=1,  # threads would only wait for the interpreter
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    try:
        trace = running.wait()
    except BaseException:  # left to itself, nutpie answers Ctrl-C with half a sample
        running.cancel()
        raise
    return trace.posterior["point"].to_numpy(), int(trace.sample_stats["diverging"].sum())


def _diagnosed(prepared: Prepared, density: JointDensity, points: Array, divergences: int) -> Draws:
    import arviz

    model, chains, flat = prepared.model, density.theta(points), points.reshape(-1, density.size)
    reported = [
        chains[..., span] @ basis.to_natural[basis.independent].T
        for span, basis in zip(model.spans, prepared.bases, strict=True)
    ]
    each = np.moveaxis(
        np.concatenate([*reported, chains[..., model.coefficients :]], axis=-1), -1, 0
    )
    r_hat = np.array([arviz.rhat(own) for own in each])
    ess = np.array([min(arviz.ess(own, method=kind) for kind in ("bulk", "tail")) for own in each])
    kept = np.arange(0, len(flat), -(-len(flat) // KEPT))
    return Draws(model, chains, kept, density.effects(flat[kept]), r_hat, ess, divergences)
