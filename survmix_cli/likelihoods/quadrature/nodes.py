"""Where quadrature puts each group's nodes: around the mode of its u, and bent to its posterior.

A Gauss–Hermite rule is exact for a normal posterior. Real ones are skewed, and with an effect on
the spread they are funnels. The third derivatives at the mode give a change of variable that takes
both out, to first order, so that a few points do the work of dozens.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from survmix_cli.arrays import Array, slices
from survmix_cli.families.jet import Jet
from survmix_cli.likelihoods.quadrature.group_tiles import TILE, PaddedBlock, Tile, picked
from survmix_cli.model.model import Model, of_members
from survmix_cli.numerics.newton import Evaluation, NewtonResult, maximise, positive_inverse

SKEW_STEP = 0.1  # in posterior SDs
LATTICE_WIDTH = 1.4
MOST_SKEW = 1.0  # as skewed as the log of an exponential
REACH = 6.0  # in SDs; further out, an axis bends the later ones no more


@cache
def hermite_rule(points: int) -> tuple[Array, Array]:
    """Nodes z, and the logs of weights w such that Σ w f(z) ≈ ∫ f(z) dz / √(2π)."""
    nodes, weights = hermegauss(points)
    return nodes, np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2


def product_rule(points: int, q: int) -> tuple[list[Array], Array]:
    """Each coordinate has an axis of its own, before those of (parts, members, groups)."""
    z, log_weights = hermite_rule(points)
    axes = [(1,) * e + (-1,) + (1,) * (q + 2 - e) for e in range(q)]
    total = sum((log_weights.reshape(axis) for axis in axes), np.zeros(1))
    return [z.reshape(axis) for axis in axes], total


def lattice_rule(q: int, count: int) -> tuple[list[Array], Array]:
    """Many nodes, spread evenly in every coordinate: they stand for a density, not just its moments."""
    steps = np.array([1 / count, (5**0.5 - 1) / 2, 2**0.5, 3**0.5][:q])[:, None]
    z = special.ndtri((np.arange(count) + 0.5) * steps % 1)[..., None, None, None]
    return list(LATTICE_WIDTH * z), (z * z).sum(axis=0) / 2


def law_parts(model: Model) -> Array:
    """(parts, effects): every choice of one part from each effect's law."""
    return np.array(list(product(*(range(e.law.parts if e.law else 1) for e in model.effects))))


class Centres(NamedTuple):
    """Arrays are (parts, members, groups, …)."""

    modes: Array
    roots: Array  # the Cholesky root C of the covariance there
    skews: Array | None  # third derivatives in w, where u = mode + Cw

    def of(self, tile: Tile) -> Centres:
        modes, roots = (part[:, tile.batch, tile.groups] for part in self[:2])
        skews = None if self.skews is None else self.skews[:, tile.batch, tile.groups]
        return Centres(modes, roots, skews)

    def place(self, z: Sequence[Array], log_weights: Array) -> tuple[list[Array], Array]:
        """These nodes, and their weights, moved to each group. Coordinate e depends on z up to e."""
        w: list[Array] = []
        u: list[Array] = []
        for e, ze in enumerate(z):
            place, stretch = (ze, 1.0) if self.skews is None else _skewed(ze, w, self.skews)
            w.append(place)
            u.append(self.modes[..., e] + sum(self.roots[..., e, f] * w[f] for f in range(e + 1)))
            log_weights = log_weights + np.log(self.roots[..., e, e] * stretch)
        return u, log_weights


def _skewed(z: Array, earlier: list[Array], third: Array) -> tuple[Array, Array]:
    """The next coordinate of w, given the earlier ones, and its slope in z."""
    e, w = len(earlier), [np.clip(wf, -REACH, REACH) for wf in earlier]
    centre = sum(third[..., e, h, h] for h in range(e + 1, third.shape[-1])) / 2
    centre = centre + sum(third[..., f, g, e] * w[f] * w[g] for f in range(e) for g in range(e)) / 2
    width = np.exp(sum(third[..., f, e, e] * w[f] for f in range(e)) / 2)
    skew = third[..., e, e, e] * z / 6  # the series of a log-gamma's quantile, which always rises
    return centre + width * (z * (1 + skew + skew**2)), width * (1 + skew * (2 + 3 * skew))


class ModeSearch:
    """The joint log-density of each group's rows and its u, as a batch of small problems."""

    def __init__(
        self, model: Model, blocks: list[PaddedBlock], theta: Array, members: Array
    ) -> None:
        self.model, self.blocks, self.theta, self.members = model, blocks, theta, members
        self.parts, self.factor = law_parts(model), model.factor(theta)
        self.shape = len(self.parts), len(members), model.groupings[0].levels
        self.fixed = [block.model.fixed_part(theta, members=members) for block in blocks]
        self.block_of, self.place = np.full((2, self.shape[2]), -1)
        for s, block in enumerate(blocks):
            self.block_of[block.groups] = s
            self.place[block.groups] = np.arange(len(block.groups))

    def rough_modes(self) -> Array:
        """u with the location's intercept at a weighted mean: from zero, narrow posteriors overflow."""
        modes = np.zeros((*self.shape[1:], len(self.model.effects)))
        for d, effect in enumerate(self.model.effects):
            if effect.predictor or not effect.is_intercept:
                continue
            loadings = self.factor[:, None, d]
            for (groups, width, model), fixed in zip(self.blocks, self.fixed, strict=True):
                response = of_members(model.response, self.members, axis=1)
                shifts, precision = model.family.known_shifts(response, fixed)
                weights = precision * of_members(model.weights, self.members)
                parts = weights * shifts, weights
                score, total = (x.reshape(len(x), -1, width).sum(2) for x in parts)
                shrunk = score / (1 + total * np.vecdot(loadings, loadings))
                modes[:, groups] += np.nan_to_num(shrunk)[..., None] * loadings
        return modes

    def centres(self, start: Array, tolerance: float, skewed: bool) -> Centres:
        q = start.shape[-1]
        found = self._optimise(start.reshape(-1, q), tolerance)
        roots = _cholesky(positive_inverse(-found.hessian)[0])
        modes = found.point + np.where(found.settled[:, None], found.step, 0.0)
        # A mode that was missed by far gives no usable integral.
        modes[~(found.gain < 0.5) | (found.value == -np.inf)] = np.nan
        skews = self._skews(found, roots).reshape(*self.shape, q, q, q) if skewed else None
        return Centres(modes.reshape(*self.shape, q), roots.reshape(*self.shape, q, q), skews)

    def _optimise(self, start: Array, tolerance: float) -> NewtonResult:
        found = maximise(self, start, tolerance, iterations=30)
        if len(lost := np.flatnonzero(~found.settled)):
            # A start far up an exponential wall may overflow: take the best of some others.
            q = start.shape[1]
            others = np.vstack([np.zeros(q), 3 * np.eye(q), -3 * np.eye(q)])
            tries = np.stack([found.point[lost], *np.repeat(others[:, None], len(lost), axis=1)])
            values = self(tries.reshape(-1, q), np.tile(lost, len(tries))).value
            best = np.nan_to_num(values, nan=-np.inf).reshape(len(tries), -1).argmax(axis=0)
            start = tries[best, np.arange(len(lost))]
            again = maximise(lambda u, some: self(u, lost[some]), start, tolerance, iterations=40)
            for whole, part in zip(found, again, strict=True):
                whole[lost] = part
        return found

    def _skews(self, found: NewtonResult, roots: Array) -> Array:
        count, q = found.point.shape
        points = found.point[:, None] + SKEW_STEP * roots.mT
        moved = self(points.reshape(-1, q), np.arange(count).repeat(q)).hessian
        change = (moved.reshape(count, q, q, q) - found.hessian[:, None]) / SKEW_STEP
        third = roots.mT[:, None] @ change @ roots[:, None]
        return np.clip(np.where(np.isfinite(third), third, 0), -MOST_SKEW, MOST_SKEW)

    def __call__(self, v: Array, problems: Array) -> Evaluation:
        """v is u, except where a law has an edge to smooth."""
        part, member, group = np.unravel_index(problems, self.shape)
        u, warps = v.copy(), {}
        for d, law, span in self.model.laws:
            warps[d] = law.warp(Jet.variable(v[:, d], 0), self.theta[member, span].T)
            u[:, d] = warps[d][0].value
        value, gradient, hessian = self._in_u(u, part, member, group)
        for d, (warped, log_slope) in warps.items():
            slope, curvature = warped.first[0] + 0 * value, warped.second.get((0, 0), 0)
            hessian[:, d] *= slope[:, None]
            hessian[:, :, d] *= slope[:, None]
            hessian[:, d, d] += gradient[:, d] * curvature + log_slope.second.get((0, 0), 0)
            gradient[:, d] = gradient[:, d] * slope + log_slope.first[0]
            value += log_slope.value
        return Evaluation(value, gradient, hessian)

    def _in_u(self, u: Array, part: Array, member: Array, group: Array) -> Evaluation:
        total = self._prior(u, part, member)
        for s, block in enumerate(self.blocks):
            here = np.flatnonzero(self.block_of[group] == s)
            for piece in slices(len(here), TILE // (3 * block.width)):
                some = here[piece] if len(here) < len(u) else piece
                places = member[some], self.place[group[some]]
                tile = picked(block, self.fixed[s], self.members, *places)
                sums = _conditional_sums(tile, self.factor[member[some]], u[some])
                for whole, added in zip(total, sums, strict=True):
                    whole[some] += added
        return total

    def _prior(self, u: Array, part: Array, member: Array) -> Evaluation:
        total = Evaluation(-np.vecdot(u, u) / 2, -u, np.tile(-np.eye(u.shape[1]), (len(u), 1, 1)))
        for d, law, span in self.model.laws:
            shape = [Jet(x) for x in self.theta[member, span].T]
            ratio = law.log_ratio(Jet.variable(u[:, d], 0), self.parts[part, d], shape)
            total.value[:] += ratio.value
            total.gradient[:, d] += ratio.first[0]
            total.hessian[:, d, d] += ratio.second[0, 0]
        return total


def _conditional_sums(tile: Tile, factor: Array, u: Array) -> Evaluation:
    """Each group's conditional log-likelihood, with derivatives in u."""
    predictors = [effect.predictor for effect in tile.model.effects]
    terms = tile.given(list(np.einsum("gde,ge->dg", factor, u)[:, None]), predictors)

    def summed(part: Array, weights: Array) -> Array:
        return np.einsum("gr,gr->g", part.reshape(tile.shape[1:]), weights[0])

    by_b, by_b_b = np.empty(u.shape), np.empty(factor.shape)
    for d, k in enumerate(predictors):
        along = tile.weights * tile.covariates[d]
        by_b[:, d] = summed(terms.first[k], along)
        for c, j in enumerate(predictors[: d + 1]):
            second = terms.second[min(j, k), max(j, k)]
            by_b_b[:, c, d] = by_b_b[:, d, c] = summed(second, along * tile.covariates[c])
    by_u = np.einsum("gd,gde->ge", by_b, factor)
    return Evaluation(summed(terms.value, tile.weights), by_u, factor.mT @ by_b_b @ factor)


def _cholesky(matrices: Array) -> Array:
    """Lower roots of many small matrices; unlike NumPy's, one bad matrix spoils only its own."""
    root = np.zeros_like(matrices)
    for j in range(matrices.shape[-1]):
        rest = matrices[:, j:, j] - (root[:, j:, :j] * root[:, None, j, :j]).sum(axis=-1)
        root[:, j:, j] = rest / np.sqrt(rest[:, :1])
    return root
