"""`survmix select`: backward elimination by likelihood-ratio tests (Moral et al. 2020)."""

from copy import deepcopy
from dataclasses import dataclass, field
from math import isnan
from typing import Any, NamedTuple

from survmix_cli.assembly.job import Job
from survmix_cli.commands.fit import add_estimates
from survmix_cli.commands.select.moves import Move, Rules
from survmix_cli.commands.select.screening import Screen
from survmix_cli.errors import EstimationError
from survmix_cli.estimators.fit_spec import fit_spec, refit_formulas
from survmix_cli.estimators.fitted import Fitted
from survmix_cli.figures.trace import draw_trace
from survmix_cli.inference.nested import likelihood_ratio
from survmix_cli.inference.tables import table
from survmix_cli.results import Results
from survmix_cli.summaries.fit_summary import AFTER_SELECTION, describe_fit

COLUMNS = ("step", "action", "predictor", "term", "levels")
TEST_COLUMNS = ("lr", "df", "df_den", "p_value", "accepted")


class Trial(NamedTuple):
    move: Move
    fitted: Fitted
    lr: float
    df: int
    df_den: float
    p_value: float


@dataclass
class Search:
    first: Fitted
    current: Fitted
    trace: list[tuple[Any, ...]] = field(default_factory=list)
    accepted: list[Move] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    def trial(self, move: Move, done: int, total: int) -> Trial | None:
        move.job.progress(f"Step {len(self.trace) + 1}", done, total)
        no_test = f"{move.words.capitalize()} could not be tested"
        try:
            fitted = refit_formulas(self.current, move.formulas, move.job)
        except EstimationError as error:
            self.untested.append(f"{no_test}: {error}")
            return None
        pair = (fitted, self.current) if move.action == "add" else (self.current, fitted)
        if isnan((trial := Trial(move, fitted, *likelihood_ratio(*pair))).p_value):
            self.untested.append(f"{no_test}: an estimate is infinite, or groups are few.")
            return None
        return trial

    def trials(self, moves: list[Move]) -> list[Trial]:
        tried = (self.trial(move, done, len(moves)) for done, move in enumerate(moves))
        return list(filter(None, tried))

    def contenders(self, moves: list[Move]) -> list[Trial]:
        """The trials of all the moves that could have the largest p-value, in the moves' order."""
        screen = Screen(self.current)
        floors = [screen.floor(move) for move in moves]
        ceilings = list(map(screen.ceiling, moves, floors, strict=True))
        trials, best, trusted = dict[int, Trial](), 0.0, True
        for done, i in enumerate(sorted(range(len(moves)), key=lambda i: -ceilings[i])):
            if trusted and ceilings[i] < best:
                break
            if trial := self.trial(moves[i], done, len(moves)):
                trials[i], best = trial, max(best, trial.p_value)
            # After one surprise, the other ceilings are not believed either.
            trusted &= trial is not None and trial.lr >= floors[i] and trial.p_value <= ceilings[i]
        return [trials[i] for i in sorted(trials)]

    def record(self, trial: Trial, accepted: bool) -> None:
        move, levels = trial.move, " with ".join(trial.move.levels) or None
        step = len(self.trace) + 1, move.action, move.predictor, move.term, levels
        self.trace.append((*step, *trial[2:], accepted))
        if accepted:
            self.current = trial.fitted
            self.accepted.append(move)

    def eliminate(self, rules: Rules) -> None:
        while trials := self.contenders([*rules.drops(self.current), *rules.merges(self.current)]):
            # Of aliased terms, which all have p = 1, the last goes.
            best = max(reversed(trials), key=lambda t: (t.p_value, -t.lr / max(t.df, 1)))
            self.record(best, best.p_value > rules.settings.alpha)
            if best.p_value <= rules.settings.alpha:
                return

    def offer(self, rules: Rules) -> None:
        while trials := self.trials(list(rules.additions(self.current))):
            trials.sort(key=lambda trial: (trial.p_value, -trial.lr))
            if trials[0].p_value > rules.settings.alpha:
                for trial in trials:
                    self.record(trial, False)
                return
            self.record(trials[0], True)

    def close(self, alpha: float) -> None:
        """Test everything that went, all at once. Added terms stand in both models."""
        formulas, largest = self.first.formulas, self.first
        for name, terms in self.current.formulas.items():
            for term in (term for term in terms.terms if term and not formulas[name].find(term)):
                formulas[name] = formulas[name].plus(term)
        if formulas != self.first.formulas:
            try:
                largest = refit_formulas(self.first, formulas)
            except EstimationError as error:
                self.untested.append(f"The global test could not be made: {error}")
                return
        lr, df, df_den, p_value = likelihood_ratio(largest, self.current)
        row = len(self.trace) + 1, "global", None, None, None, lr, df, df_den
        self.trace.append((*row, p_value if df else None, p_value > alpha))


def run(job: Job) -> Results:
    job.progress("Fitting", 0, None)
    rules, alpha = Rules(job), job.spec.select.alpha
    first = fit_spec(job, comparable=True)
    search = Search(first, first)
    search.eliminate(rules)
    search.offer(rules)
    # Fitted afresh, so that the tables are exactly what `fit` gives for the chosen spec.
    final = fit_spec(search.current.job, search.current.formulas)
    if final.estimator.settings == first.estimator.settings:
        search.current = final
    search.close(alpha)
    results = add_estimates(final, describe_fit(final))
    trace = table(search.trace, COLUMNS + TEST_COLUMNS)
    results.tables = {"data": results.tables["data"], "trace": trace} | results.tables
    test = "Likelihood-ratio" if first.estimator.has_likelihood else "Wald"
    results.figures["trace"] = lambda figure: draw_trace(figure, trace, alpha, test)
    results.specs["selected"] = _chosen_spec(search)
    chosen = "; ".join(f"{name}: {terms.text}" for name, terms in search.current.formulas.items())
    results.notes.insert(0, f"Chosen model: {chosen}.")
    if not first.estimator.has_likelihood:
        results.note("This model has no likelihood, so `lr` in the trace is a Wald statistic.")
    elif not final.estimator.has_likelihood:
        method = first.estimator.words(first)
        results.note(f"The steps were tested by {method}, which can compare models.")
    _warn(search, results)
    return results


def _warn(search: Search, results: Results) -> None:
    results.warn("after-selection", AFTER_SELECTION)
    for message in search.untested:
        results.warn("no-test", message)
    if search.trace and search.trace[-1][1] == "global" and not search.trace[-1][-1]:
        finding = "Each step passed, but together they lose significant fit."
        results.warn("global-test", f"{finding} Keep more terms with `keep`, or raise `alpha`.")


def _chosen_spec(search: Search) -> dict[str, Any]:
    job, chosen = search.first.job, search.current.formulas
    spec = deepcopy(job.loaded.written)
    spec.pop("select", None)
    start = {name: terms.text for name, terms in search.first.formulas.items() if terms.variables}
    spec.setdefault("selected", {"from": start, "alpha": str(job.spec.select.alpha)})
    data = spec["data"] = {"path": spec["data"]} if isinstance(spec["data"], str) else spec["data"]
    data["path"] = job.loaded.data_path or "-"
    for name, terms in chosen.items():
        if name in spec or terms.text != "1":
            spec[name] = terms.text
    for move in search.accepted:
        if move.levels:
            data.setdefault("pool", {}).setdefault(move.term, []).append(list(move.levels))
    # Rows dropped for a column that has since left the model must stay dropped.
    still_used = {c for terms in chosen.values() for c in terms.columns}
    incomplete = [name for name in job.dataset.ledger.missing if name in job.dataset.columns]
    if gone := [name for name in incomplete if name not in still_used]:
        data["complete"] = list(dict.fromkeys([*job.spec.data.complete, *gone]))
    return spec
