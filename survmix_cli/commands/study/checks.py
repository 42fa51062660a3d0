"""The slower parts of an analysis, which a study repeats only if it is asked to."""

from contextlib import suppress

import numpy as np

from survmix_cli.checks.effect_distributions import gradient_test, why_no_gradient
from survmix_cli.checks.envelope import add_envelope
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.experiments.parameters import Finding, Findings
from survmix_cli.results import Results


def with_checks(
    findings: Findings, fitted: Fitted, checks: tuple[str, ...], seed: np.random.SeedSequence
) -> Findings:
    """Add the findings of these checks, skipping any that the model does not have."""
    if "variances" in checks and fitted.random.effects and not fitted.inference.why_no_refits:
        findings |= _variances(fitted)
    if "gradient" in checks and fitted.random.effects and not why_no_gradient(fitted):
        test = gradient_test(fitted, seed)
        for d in fitted.random.reading_order:
            p_value = test.p_values[d] if test.sound else np.nan
            findings[f"gradient:{fitted.random.label(d)}"] = Finding(p_value=p_value)
    if "envelope" in checks and not fitted.estimator.why_no_simulation:
        findings["global-envelope"] = Finding()
        with suppress(EstimationError):
            p_value = add_envelope(fitted, Results()).tests[0][4]
            findings["global-envelope"] = Finding(p_value=p_value)
    return findings


def _variances(fitted: Fitted) -> Findings:
    variances, findings = fitted.inference.variances, {}
    for part in variances.components:
        p_value = variances.test(part.effects).p_value if len(part.effects) == 1 else np.nan
        name = fitted.random.label(*part.effects)
        findings[name] = Finding(part.estimate, part.low, part.high, p_value)
    return findings
