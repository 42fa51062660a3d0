"""The steps that selection may take from a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from survmix_cli.assembly.designs import Formulas, spec_formulas
from survmix_cli.assembly.job import Job
from survmix_cli.data.terms import INTERCEPT, Term, Terms, expand, term_label
from survmix_cli.errors import quoted, suggestion
from survmix_cli.estimators.fitted import Fitted

MOST_MERGED_LEVELS = 30


@dataclass(frozen=True)
class Move:
    action: str
    predictor: str | None
    term: str
    formulas: Formulas
    job: Job
    levels: tuple[str, ...] = ()  # the two that a merge pools
    dropped: tuple[tuple[str, Term], ...] = ()  # by predictor, as each formula states it

    @property
    def words(self) -> str:
        if self.levels:
            return f"merging {' and '.join(self.levels)} in {self.term}"
        verb = "dropping" if self.action == "drop" else "adding"
        return f"{verb} {self.term}" + (f" ({self.predictor})" if self.predictor else "")


class Rules:
    """The `select` section, checked against the model."""

    def __init__(self, job: Job) -> None:
        self.settings, start = job.spec.select, spec_formulas(job)
        self.kept = self._by_predictor(job, "keep", list(start))
        self.offered = self._by_predictor(job, "add", list(job.spec.formulas()) or [job.spec.main])
        self._check_kept(job, start)
        self._check_merges(job, start)
        for entry in job.spec.random:  # a slope that varies by group needs its mean
            for name, formula in entry.formulas().items():
                self.kept += [(name, term) for term in expand(formula).terms]

    def _by_predictor(self, job: Job, key: str, default: list[str]) -> list[tuple[str, Term]]:
        pairs = []
        for name, formula in getattr(self.settings, key).items():
            with job.blaming("select", key, name):
                terms = expand(formula).without(INTERCEPT).terms
            pairs += [(p, term) for term in terms for p in (default if name == "any" else [name])]
        return pairs

    def _check_kept(self, job: Job, start: Formulas) -> None:
        known = [term_label(term) for terms in start.values() for term in terms.terms if term]
        for _, term in self.kept:
            if not any(start[name].find(term) for name, other in self.kept if other == term):
                mend = suggestion(term_label(term), dict.fromkeys(known), "terms")
                message = f"`keep` names {quoted(term_label(term))}, which is not in the model."
                raise job.loaded.source.error(("select", "keep"), f"{message} {mend}")

    def _check_merges(self, job: Job, start: Formulas) -> None:
        known = [variable.label for terms in start.values() for variable in terms.variables]
        formulas = [f for entry in job.spec.random for f in entry.formulas().values()]
        formulas += [entry.group for entry in job.spec.random if len(entry.group.columns) == 1]
        for name in self.settings.merge:
            if name not in known:
                mend = suggestion(name, dict.fromkeys(known), "variables")
                fault = f"is not in the model. {mend}"
            elif name not in job.dataset.columns or not (factor := job.dataset.factor(name)):
                fault = f"is numeric. Add `factors: [{name}]` under `data`."
            elif any(name in formula.columns for formula in formulas):
                fault = "is part of `random`, which would change with it. Remove it from `merge`."
            elif len(factor.levels) > MOST_MERGED_LEVELS:
                fault = f"has over {MOST_MERGED_LEVELS} levels. Remove it from `merge`."
            else:
                continue
            message = f"`merge` names {quoted(name)}, which {fault}"
            raise job.loaded.source.error(("select", "merge"), message)

    def _bundles(self, pairs: list[tuple[str, Term]]) -> Iterator[tuple[list[str], Term]]:
        """Each pair alone, or under `joint` each term with all its predictors."""
        bundles: dict[object, tuple[list[str], Term]] = {}
        for name, term in pairs:
            key = frozenset(term), None if self.settings.joint else name
            bundles.setdefault(key, ([], term))[0].append(name)
        yield from bundles.values()

    def _move(self, action: str, names: list[str], term: Term, at: Fitted, new: Formulas) -> Move:
        predictor = None if self.settings.joint else names[0]
        return Move(action, predictor, term_label(term), at.formulas | new, at.job)

    def drops(self, at: Fitted) -> Iterator[Move]:
        formulas = at.formulas
        present = [(name, term) for name, terms in formulas.items() for term in terms.terms if term]
        for names, term in self._bundles(present):
            scope = list(formulas) if self.settings.joint else names
            if any(formulas[name].protects(term) for name in scope):
                continue
            if any(name in names and set(other) == set(term) for name, other in self.kept):
                continue
            new = {name: _dropped(at, name, term) for name in names}
            dropped = tuple((name, formulas[name].find(term) or term) for name in names)
            yield replace(self._move("drop", names, term, at, new), dropped=dropped)

    def merges(self, at: Fitted) -> Iterator[Move]:
        """Every pooling of two levels. A factor's last two are not merged, since that is a drop."""
        dataset = at.job.dataset
        used = {variable.label for terms in at.formulas.values() for variable in terms.variables}
        for name in self.settings.merge:
            if name in used and (factor := dataset.factor(name)) and len(factor.levels) > 2:
                for pair in combinations(factor.levels, 2):
                    job = replace(at.job, dataset=dataset.pooled(name, pair))
                    yield Move("merge", None, name, at.formulas, job, pair)

    def additions(self, at: Fitted) -> Iterator[Move]:
        """Every offered term that the model lacks. An interaction brings any margins that are missing."""
        absent = [(name, term) for name, term in self.offered if not at.formulas[name].find(term)]
        for names, term in self._bundles(absent):
            new = {name: with_margins(at.formulas[name], term) for name in names}
            yield self._move("add", names, term, at, new)


def _dropped(at: Fitted, name: str, term: Term) -> Terms:
    """Drop a term. In `0 + treatment` the factor carries the intercept, which stays when it goes."""
    design = at.designs[name]
    stated = design.terms.find(term)
    parts = [column.parts for column in design.columns if column.term == stated]
    full = any(all(i is not None and not r for _, i, r in column) for column in parts)
    rest = design.terms.without(term)
    return rest.plus(INTERCEPT) if full else rest


def with_margins(terms: Terms, term: Term) -> Terms:
    for size in range(1, len(term) + 1):
        for margin in combinations(term, size):
            terms = terms if terms.find(margin) else terms.plus(margin)
    return terms
