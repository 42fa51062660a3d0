"""The likelihood of a model without random effects."""

from survmix_cli.arrays import Array
from survmix_cli.likelihoods.compiled import Batch, Compiled, begin_refit, end_refit
from survmix_cli.likelihoods.row_terms import compiled_terms, up_to
from survmix_cli.model.model import Model
from survmix_cli.model.rows import (
    BLOCK,
    Rows,
    add_curvature,
    add_score,
    first,
    room_for_terms,
    set_predictors,
    set_terms,
)
from survmix_cli.numerics.compiler.calls import clear, stretch
from survmix_cli.numerics.compiler.kernel import kernel
from survmix_cli.numerics.compiler.struct import Address, Cube, Struct
from survmix_cli.numerics.dense import mirror, total_of
from survmix_cli.numerics.newton import Evaluation, advance_by_hessian


class Independent(Struct):
    rows: Rows
    formula: Address
    terms: Cube

    def __init__(self, model: Model, rows: Rows) -> None:
        self.rows, self.terms = rows, room_for_terms(model, 1, BLOCK)
        self.formula = compiled_terms(model, up_to(2, range(len(model.designs))))


class FixedLikelihood(Compiled[Independent]):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.tolerance = min(1e-11 * max(model.rows, 10), 1e-5)  # the last step is taken too

    def _engine(self, rows: Rows) -> Independent:
        return Independent(self.model, rows)

    def __call__(self, theta: Array) -> Evaluation:
        return self._sum_of_shares(_evaluate, theta)

    def _refit(self, batch: Batch) -> None:
        _refit_each(self.engine, batch)


@kernel
def _evaluate(
    engine: Independent, low: int, high: int, theta: Array, gradient: Array, hessian: Array
) -> float:
    rows, terms, value = engine.rows, engine.terms, 0.0
    clear(gradient)
    clear(hessian)
    for start in range(low, high, BLOCK):
        stop = min(start + BLOCK, high)
        set_predictors(rows, theta, start, stop)
        set_terms(terms, engine.formula, rows, start, stop, terms, 1)
        value += total_of(stretch(terms, (0, 0), 0, stop - start))
        for k in range(len(rows.eta)):
            add_score(gradient, rows, k, start, stretch(terms, (first(k), 0), 0, stop - start))
        add_curvature(hessian, rows, start, stop, terms)
    mirror(hessian)
    return value


@kernel
def _refit_each(engine: Independent, batch: Batch) -> None:
    search = batch.search
    for number in range(len(batch.theta)):
        begin_refit(batch, number)
        going = True
        while going:
            value = _evaluate(
                engine,
                0,
                engine.rows.count,
                search.trial,
                search.trial_gradient,
                search.trial_hessian,
            )
            going = advance_by_hessian(search, value)
        end_refit(batch, number)
