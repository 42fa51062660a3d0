"""Terms that may not mean what their author meant. Each doubt rests on a fit of the other reading."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.assembly.columns import treatments
from survmix_cli.assembly.designs import spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.checks.safeguards.cells import CONTAINER, REPLICATE, is_named
from survmix_cli.checks.safeguards.doubt import CLEARLY, Doubt, proportionality_doubt
from survmix_cli.data.columns import Factor
from survmix_cli.data.design import compute
from survmix_cli.data.numbers import show
from survmix_cli.data.terms import Terms, expand
from survmix_cli.errors import EstimationError, InputError, p_words, quoted
from survmix_cli.estimators.fit_spec import refit_formulas
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.families import CATALOGUE
from survmix_cli.inference.nested import likelihood_ratio
from survmix_cli.spec.formula import Variable, parse_formula

MOST_LEVELS = 60  # more labels than this share levels, which keeps the test quick
BETTER_BY = 2.0  # in log-likelihood. A true model loses by so much at most 2.3% of the time
LARGEST_LOG = 25.0

Fitter = Callable[[], Fitted]
"""Fits the spec by a likelihood, once, and only if a doubt needs it."""


def numbers_meant_as_labels(job: Job, fit: Fitter) -> Iterator[Doubt]:
    candidates = dict(_numbered_columns(job))
    for name, predictor in candidates.items():
        values = np.asarray(job.dataset.columns[name])
        finding = f"{quoted(name)} has the whole numbers from {show(values.min())} to {show(values.max())}"
        if job.spec.assumes("all"):
            finding += ", and is fitted with one slope."
        elif is_named(name, REPLICATE) or is_named(name, CONTAINER):
            finding += ", and is named like a label, but is fitted with one slope."
        elif (p_value := _against_a_factor(fit(), name, predictor)) < CLEARLY / len(candidates):
            better = "fits clearly better as a factor than with one slope"
            finding += f", and {better} ({p_words(p_value)})."
        else:
            continue
        mend = f"If they are labels, or each is to have its own mean, add to `data`: `factors: [{name}]`"
        otherwise = f"If you want the slope, add to `data`: `numbers: [{name}]`"
        yield Doubt("numeric-factor", (predictor,), finding, mend, otherwise, None)


def _numbered_columns(job: Job) -> Iterator[tuple[str, str]]:
    """Columns of consecutive whole numbers, give or take a few, with a predictor that has each."""
    formulas = job.spec.formulas()
    variables = (variable for formula in formulas.values() for variable in formula.variables)
    computed = {name for variable in variables if variable.expression for name in variable.columns}
    for predictor, formula in reversed(formulas.items()):
        for name in {v.label for v in formula.variables} & set(formula.columns) - computed:
            values = job.dataset.columns[name]
            declared = name in job.spec.data.numbers
            if declared or isinstance(values, Factor) or (values[:100] % 1).any():
                continue
            levels = np.unique(values)
            consecutive = not (levels % 1).any() and len(levels) > 2 / 3 * (np.ptp(levels) + 1)
            if consecutive and 2 < len(levels) <= job.dataset.weights.sum() / 2:
                yield name, predictor


def _against_a_factor(fitted: Fitted, name: str, predictor: str) -> float:
    dataset, label = fitted.job.dataset, f"{name} as a factor"
    codes = np.unique(np.asarray(dataset.columns[name]), return_inverse=True)[1] % MOST_LEVELS
    factor = Factor(codes, tuple(map(str, range(codes.max() + 1))))
    job = replace(fitted.job, dataset=replace(dataset, columns=dataset.columns | {label: factor}))
    terms, as_factor = fitted.formulas[predictor], Variable(label, (label,))
    for term in terms.terms:
        if any(variable.label == name for variable in term):
            terms = terms.plus(tuple(as_factor if v.label == name else v for v in term))
    return _p_value_of(fitted, predictor, terms, job)


def _p_value_of(fitted: Fitted, predictor: str, terms: Terms, job: Job | None = None) -> float:
    """Test these larger terms against the fit's. The p-value is 1 if they cannot be fitted or tested."""
    try:
        larger = refit_formulas(fitted, fitted.formulas | {predictor: terms}, job)
    except EstimationError, InputError:
        return 1.0
    return float(np.nan_to_num(likelihood_ratio(larger, fitted).p_value, nan=1.0))


def offsets_without_logs(job: Job, fit: Fitter) -> Iterator[Doubt]:
    spec = job.spec
    links = CATALOGUE[spec.distribution or "weibull"].links
    if not spec.location or (spec.link or (links and links[0])) not in ("log", "cloglog"):
        return
    for offset in spec.location.offsets:
        inputs = [job.dataset.columns[name] for name in offset.columns]
        named_as_log = re.search(r"log|\bln|_ln|ln_", offset.label.lower())
        if named_as_log or any(isinstance(x, Factor) for x in inputs):
            continue
        sizes = compute(offset, list(map(np.asarray, inputs)))
        inner = offset.label[len("offset(") : -1]
        if sizes.min() > 0 and (
            _is_no_log(sizes)
            or (not spec.assumes("raw-offset") and _better_logged(fit, offset, inner))
        ):
            finding = f"The offset {quoted(inner)} is added to the log of the mean"
            finding += ", but does not look like a log itself."
            mend = f"If it is an area, a time or an effort, write `offset(log({inner}))`"
            otherwise = "If it is a log already"
            yield Doubt("raw-offset", ("location",), finding, mend, otherwise, "raw-offset")


def _is_no_log(sizes: Array) -> bool:
    """Whether these cannot be logs, which are small and have more than one decimal."""
    return bool(sizes.max() > LARGEST_LOG or np.allclose(sizes, sizes.round(1), atol=1e-9, rtol=0))


def _better_logged(fit: Fitter, offset: Variable, inner: str) -> bool:
    try:
        fitted = fit()
    except EstimationError:
        return True
    terms, (logged,) = fitted.formulas["location"], parse_formula(f"offset(log({inner}))").offsets
    offsets = tuple(logged if other == offset else other for other in terms.offsets)
    other = refit_formulas(fitted, fitted.formulas | {"location": replace(terms, offsets=offsets)})
    return other.maximised.loglik > fitted.maximised.loglik + BETTER_BY


def unequal_spreads(job: Job, fit: Fitter) -> Iterator[Doubt]:
    """Question one spread for all treatments, since it cannot let two survival curves cross."""
    spreads = [name for name in ("scale", "shape") if name in job.spec.predictors]
    stated = {c for name in spreads for c in expand(getattr(job.spec, name)).columns}
    factors = treatments(job.dataset, {"": spec_formulas(job)[job.spec.main]})
    factors = [name for name in factors if name not in stated] if spreads else []
    for name in factors:
        terms = fit().formulas[spreads[0]].plus((Variable(name, (name,)),))
        if (p_value := _p_value_of(fit(), spreads[0], terms)) < CLEARLY / len(factors):
            finding = f"The effect of {quoted(name)} clearly changes with time ({p_words(p_value)})"
            harm = "one ratio would give wrong predictions, early and late"
            mend = f"To give each its own shape of curve, write `{spreads[0]}: {terms.text}`"
            yield proportionality_doubt(("location",), f"{finding}, so {harm}.", mend)
            return
