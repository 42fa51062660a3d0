"""How the rows of an experiment fall into cells, and whether those cells differ."""

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from survmix_cli.arrays import Array, count_combinations, cross_codes
from survmix_cli.assembly.columns import cross, is_categorical
from survmix_cli.assembly.job import Job
from survmix_cli.data.columns import unaccented

MOST_DOSES = 24

# Words that a column's name may have. The cells alone cannot tell a block from a second treatment.
CONTAINER = re.compile(
    r"(cage|vial|jar|dish|petri|tube|cup|box|tank|pot|tray|plate|bottle|container|arena|aquarium|"
    r"flask|well|pen|hive|unit|subject|animal|individual|jaula|gaiola|kafig|frasco|placa|boite)(e?s)?"
)
REPLICATE = re.compile(
    r"(rep|repl|replicate|replica|replication|repetition|repeticao|repeticion|wiederholung|"
    r"block|bloc|blk|bloco|bloque|plot|parcela|batch|litter|colony)(e?s)?"
)


def is_named(name: str, kind: re.Pattern[str]) -> bool:
    """Whether a name is of this kind: `Cage no.`, `cageID` and `vial2` are, and `cage_size` is not."""
    spaced = unaccented(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    numbering = "id", "no", "nr", "num", "number"
    words = [word for word in re.findall(r"[a-z]+", spaced) if word not in numbering]
    last = words[-1] if words else "individual" if spaced == "id" else ""
    return bool(kind.fullmatch(last.removesuffix("id") if len(last) > 4 else last))


def count(codes: Array) -> int:
    return int(codes.max()) + 1


def is_within(inner: Array, outer: Array) -> bool:
    """Whether each cell of `inner` lies in one cell of `outer`."""
    return count(inner) >= count(outer) and count_combinations(inner, outer) == count(inner)


def crossed(*codes: Array) -> Array:
    return cross_codes(list(codes), len(codes[0]))[0]


def mostly_several(sizes: Array) -> bool:
    return bool(np.mean(sizes > 1) > 0.5)


def look_planned(sizes: Array) -> bool:
    """Whether the groups are of about one size, as an experimenter would make them."""
    small, large = np.quantile(sizes, [0.1, 0.9])
    return bool(large <= 3 * small)


def design_columns(job: Job, names: list[str]) -> dict[str, Array]:
    """The codes of the columns that the experimenter may have set: factors, and doses with a few planned values."""
    dataset, designed = job.dataset, {}
    for name in dict.fromkeys(names):
        column = dataset.columns[name]
        if not is_categorical(column) and len(np.unique(np.asarray(column)[:2000])) > MOST_DOSES:
            continue
        codes = cross(dataset, [name])[0]
        sizes = np.bincount(codes, dataset.weights)
        is_dose = len(sizes) <= MOST_DOSES and sizes.min() > 1 and look_planned(sizes)
        if len(sizes) > 1 and (is_categorical(column) or is_dose):
            designed[name] = codes
    return designed


class Responses(NamedTuple):
    """A rough response for each row, on the scale where the model's terms add."""

    values: Array
    weights: Array

    @staticmethod
    def of(job: Job) -> Responses:
        return Responses(job.outcome.rough_responses(), job.dataset.weights)

    def means(self, cells: Array) -> Responses:
        totals = np.bincount(cells, self.weights * self.values)
        return Responses(totals / np.bincount(cells, self.weights), np.ones(len(totals)))

    def p_value(self, smaller: tuple[Array, Array], larger: tuple[Array, Array]) -> float:
        """The F test between two additive models, each of two factors."""
        (before, df_before), (after, df) = self._residual(*smaller), self._residual(*larger)
        if df < 1 or df_before <= df or not after > 0:
            return 1.0
        ratio = max(before - after, 0) / (df_before - df) / (after / df)
        return float(special.fdtrc(df_before - df, df, ratio))

    def _residual(self, one: Array, two: Array) -> tuple[float, float]:
        """The sum of squares about an additive fit, and its degrees of freedom."""
        from scipy.sparse.linalg import lsmr

        rows, root = len(one), np.sqrt(self.weights)
        places = np.tile(np.arange(rows), 2), np.r_[one, count(one) + two]
        design = sparse.csr_array((np.tile(root, 2), places))
        target = root * (self.values - self.values.mean())
        left = target - design @ lsmr(design, target, atol=1e-10, btol=1e-10, maxiter=500)[0]
        rank = design.shape[1] - csgraph.connected_components(design.T @ design)[0]
        return float(left @ left), float(self.weights.sum() - rank)
