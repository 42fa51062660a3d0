"""A tile's marginal log-likelihood and derivatives, from its quadrature nodes (Louis 1982).

The gradient is the posterior mean of the joint score, and the Hessian is the joint Hessian's
mean plus the score's variance. Where data pin a group's effect down, those two nearly cancel and
quadrature error swamps the rest. So the nodes drift with θ. That change of variable leaves the
integral as it is, but takes the cancelling part out beforehand: a node keeps its b = Lu where the
data decide b, and its u where the prior does.

A drift is affine in u, and is held as coefficients of ū = (1, u).
Arrays here are (members, groups, …, nodes).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.families.jet import Jet, where
from survmix_cli.likelihoods.likelihood import weighted_products
from survmix_cli.likelihoods.quadrature.group_tiles import Tile
from survmix_cli.model.model import Model
from survmix_cli.numerics.newton import Evaluation, positive_inverse


class Integrated(NamedTuple):
    evaluation: Evaluation
    drift: Array  # of the posterior mean of u, for each unit of θ
    mean: Array  # of u, given the data
    covariance: Array


class Curvature(NamedTuple):
    """Posterior means of second derivatives in β and b, times elements of ū."""

    beta_beta: Array  # summed over groups
    beta_b: Array  # [.., β, (a, b)] is weighted by ūₐ
    b_b: Array  # [.., (a, b), (c, b)] by ūₐū꜀
    moments: Array  # E[ūū′]


class LogRatio(NamedTuple):
    """The log of a law's density over the normal's, with derivatives in its u and then its shape."""

    effect: int
    span: slice
    terms: Jet


def by_node(values: Array, u: list[Array]) -> Array:
    """From (nodes…, members, groups) to this module's order."""
    shape = u[-1].shape
    return np.moveaxis(np.broadcast_to(values, shape).reshape(-1, *shape[-2:]), 0, -1)


def integrate(
    tile: Tile, u: list[Array], log_weights: Array, ratios: list[LogRatio], drifting: bool
) -> Integrated:
    """`log_weights` holds each node's weight times the normal density of u there."""
    terms = at_nodes(tile, u, range(len(tile.fixed)))
    value, posterior = posterior_masses(tile, terms, by_node(log_weights, u), ratios)
    if not posterior.all():  # a node of no weight may have overflowed
        terms = where(posterior[:, :, None, :] > 0, terms, Jet(0.0))
        ratios = [r._replace(terms=where(posterior > 0, r.terms, Jet(0.0))) for r in ratios]
    one_u = np.ones((*tile.shape[:2], len(u) + 1, posterior.shape[-1]))
    for e, ue in enumerate(u):
        one_u[:, :, 1 + e] = by_node(ue, u)
    at = AtNodes(terms, ratios, one_u, posterior)
    curvature = _curvature(tile, at)
    gradient, hessian, drift = _derivatives(tile, at, curvature, drifting)
    mean, nodes = curvature.moments[:, :, 0, 1:], one_u[:, :, 1:]
    covariance = ((nodes - mean[..., None]) * posterior[:, :, None]) @ nodes.mT
    mean_drift = np.einsum("bga,bgaqp->bgqp", curvature.moments[:, :, 0], drift)
    return Integrated(Evaluation(value, gradient, hessian), mean_drift, mean, covariance)


def at_nodes(tile: Tile, u: list[Array], wanted: Sequence[int]) -> Jet:
    """The rows' log-likelihoods."""
    grid = u[-1].shape[:-2]

    def by_group(part: Array) -> Array:
        if part.shape[:-1] != grid:
            part = np.broadcast_to(part, (*grid, part.shape[-1]))
        return part.reshape(-1, *tile.shape).transpose(1, 2, 3, 0)

    return tile.given(tile.effects(u), wanted).map(by_group)


def posterior_masses(
    tile: Tile, terms: Jet, log_weights: Array, ratios: list[LogRatio]
) -> tuple[Array, Array]:
    """Each member's log-likelihood, and each node's share of its group's."""
    log_terms = (tile.weights[:, :, None, :] @ terms.value)[:, :, 0] + log_weights
    for ratio in ratios:
        log_terms += ratio.terms.value
    log_terms[np.isnan(log_terms)] = -np.inf
    log_total, masses = normalised(log_terms, -1)
    return log_total.sum(axis=(1, 2)), masses


def normalised(logs: Array, axis: int) -> tuple[Array, Array]:
    """log Σ exp(logs) along an axis, which is kept, and each term's share of the sum."""
    largest = logs.max(axis=axis, keepdims=True)
    terms = np.exp(logs - largest)
    total = terms.sum(axis=axis, keepdims=True)
    return largest + np.log(total), terms / total


class AtNodes(NamedTuple):
    terms: Jet
    ratios: list[LogRatio]
    one_u: Array  # ū
    posterior: Array

    def mean_by_one_u(self, values: Array) -> Array:
        """E[values·ū]."""
        return np.vecdot(self.one_u, (values * self.posterior)[:, :, None])


class Drift(NamedTuple):
    u: Array  # [.., a, u, θ]: ∂u/∂θ, as coefficients of ūₐ
    score: Array  # what it adds to the score at each node
    hessian: Array  # and to the Hessian, beyond its move of b


def _derivatives(
    tile: Tile, at: AtNodes, curvature: Curvature, drifting: bool
) -> tuple[Array, Array, Array]:
    """The gradient E[s], the Hessian E[H] + Var(s), and the drift."""
    model, u, posterior = tile.model, at.one_u[:, :, 1:], at.posterior
    (rows, columns), (score_beta, score_b) = model.entries, _scores(tile, at.terms)
    # Entry (d, e) of L acts as the coefficient of uₑ in effect d.
    scores = [*score_beta, score_b[:, :, rows] * u[:, :, columns]]
    for _, _, terms in at.ratios:
        scores += [terms.first[j][:, :, None] for j in range(1, len(terms.first))]
    score = np.concatenate(scores, axis=2)
    drift = Drift(np.zeros((*at.one_u.shape[:3], u.shape[2], model.size)), np.zeros(1), np.zeros(1))
    if drifting:
        drift = _drift(tile, score_b, at, curvature)
        score += drift.score
    mean = score @ posterior[..., None]
    score -= mean
    variance = ((score * posterior[:, :, None]) @ score.mT).sum(axis=1)
    hessian = _mean_hessian(tile, curvature, drift.u) + drift.hessian + variance
    for ratio in at.ratios:
        _add_log_ratio(hessian, ratio, at, drift.u[:, :, :, ratio.effect])
    return mean[..., 0].sum(axis=1), hessian, drift.u


def _add_log_ratio(hessian: Array, ratio: LogRatio, at: AtNodes, drift: Array) -> None:
    """A law's second derivatives, where its u moves with the drift."""
    place = ratio.span.start - 1
    for (i, j), second in ratio.terms.second.items():
        if not j:
            moments = (at.one_u * (second * at.posterior)[:, :, None]) @ at.one_u.mT
            hessian += _over_groups(drift, moments @ drift)
        elif not i:
            cross = np.einsum("bga,bgap->bp", at.mean_by_one_u(second), drift)
            hessian[:, place + j] += cross
            hessian[:, :, place + j] += cross
        else:
            mean = (second * at.posterior).sum(axis=(1, 2))
            hessian[:, place + i, place + j] += mean
            hessian[:, place + j, place + i] += mean * (i != j)


def _mean_hessian(tile: Tile, curvature: Curvature, drift: Array) -> Array:
    """The chain rule from (β, b) to θ, where b moves with L and with the drift."""
    model, (rows, columns), p = tile.model, tile.model.entries, tile.model.coefficients
    move = tile.factor[:, None, None] @ drift
    move[:, :, 1 + columns, rows, np.r_[model.factor_span]] += 1
    move = move.reshape(*tile.shape[:2], -1, model.size)
    mixed = _over_groups(curvature.beta_b.mT, move)
    hessian = _over_groups(move, curvature.b_b @ move)
    hessian[:, :p] += mixed
    hessian[:, :, :p] += mixed.mT
    hessian[:, :p, :p] += curvature.beta_beta
    return hessian


def _drift(tile: Tile, score_b: Array, at: AtNodes, curvature: Curvature) -> Drift:
    model, factor, q = tile.model, tile.factor[:, None], score_b.shape[2]
    (rows, columns), p, lead = model.entries, model.coefficients, tile.shape[:2]
    one_u, posterior, entries = at.one_u, at.posterior, model.factor_span
    score_u = factor.mT @ score_b - one_u[:, :, 1:]
    cross = factor.mT @ curvature.b_b[..., :q, :q]
    information = np.eye(q) - cross @ factor
    for d, _, terms in at.ratios:
        score_u[:, :, d] += terms.first[0]
        information[:, :, d, d] -= np.vecdot(terms.second[0, 0], posterior)
    inverse = positive_inverse(information)[0]
    response = inverse @ cross  # the move in u that answers a unit shift of b
    # E[score in b · ū], less the multiple of E[score in u · ū] that is only quadrature error.
    slopes = ((score_b + response.mT @ score_u) * posterior[:, :, None]) @ one_u.mT
    slopes[..., 1:] += response.mT
    drift = np.zeros((*lead, q + 1, q, model.size))
    drift[:, :, 0, :, :p] = inverse @ (curvature.beta_b[..., :q] @ factor).mT
    drift[:, :, 0, :, entries] = inverse[..., columns] * slopes[:, :, None, rows, 0]
    drift.swapaxes(2, 3)[..., 1 + columns, np.r_[model.factor_span]] = response[..., rows]
    along = (one_u[:, :, :, None] * score_u[:, :, None]).reshape(*lead, (q + 1) * q, -1)
    score = drift.reshape(*lead, -1, model.size).mT @ along
    score[:, :, entries] += response[:, :, columns, rows, None]  # the drift's Jacobian
    return Drift(drift, score, _drift_terms(model, drift, slopes, curvature.moments))


def _drift_terms(model: Model, drift: Array, slopes: Array, moments: Array) -> Array:
    """What the drift adds to the Hessian through the prior, its Jacobian and the product Lu."""
    rows, columns = model.entries
    prior = (moments @ drift.reshape(*drift.shape[:3], -1)).reshape(drift.shape)
    linear = drift[:, :, 1:]
    total = -_over_groups(drift, prior) - _over_groups(linear, linear.swapaxes(2, 3))
    product = np.einsum("bgla,bgalp->blp", slopes[:, :, rows], drift[:, :, :, columns])
    total[:, model.factor_span] += product
    total[:, :, model.factor_span] += product.mT
    return total


def _over_groups(left: Array, right: Array) -> Array:
    """left′ · right, summed over every axis between the first and the last."""
    size = math.prod(left.shape[1:-1])
    return left.reshape(len(left), size, -1).mT @ right.reshape(len(right), size, -1)


def _scores(tile: Tile, terms: Jet) -> tuple[list[Array], Array]:
    def summed(columns: Array, k: int) -> Array:
        return (columns.swapaxes(-3, -2) * tile.weights[:, :, None]) @ terms.first[k]

    by_b = [summed(tile.covariates[[d]], e.predictor) for d, e in enumerate(tile.model.effects)]
    return [summed(x, k) for k, x in enumerate(tile.designs)], np.concatenate(by_b, axis=2)


def _curvature(tile: Tile, at: AtNodes) -> Curvature:
    terms, _, one_u, posterior = at
    model, (members, groups, width), q = tile.model, tile.shape, one_u.shape[2] - 1
    weights = (one_u * posterior[:, :, None])[:, :, None] * one_u[:, :, :, None]
    moments = weights.sum(axis=-1)
    weights = weights.reshape(members, groups, (q + 1) ** 2, -1)
    beta_beta = np.zeros((members, model.coefficients, model.coefficients))
    beta_b = np.zeros((members, groups, model.coefficients, q + 1, q))
    b_b = np.zeros((members, groups, q + 1, q, q + 1, q))
    flat = [x.reshape(*x.shape[:-2], groups * width) for x in tile.designs]
    for (i, j), second in terms.second.items():
        averaged = (weights @ second.mT) * tile.weights[:, :, None]
        block = weighted_products(flat[i], averaged[:, :, 0].reshape(members, -1), flat[j])
        beta_beta[:, model.spans[i], model.spans[j]] = block
        beta_beta[:, model.spans[j], model.spans[i]] = block.mT
        for d, effect in enumerate(model.effects):
            if effect.predictor not in (i, j):
                continue
            other = i + j - effect.predictor
            along = averaged * tile.covariates[d][:, None]
            design = tile.designs[other].swapaxes(-3, -2)
            beta_b[:, :, model.spans[other], :, d] = design @ along[:, :, : q + 1].mT
            for c, partner in enumerate(model.effects):
                if partner.predictor == other:
                    summed = along @ tile.covariates[c][..., None]
                    b_b[:, :, :, c, :, d] = summed.reshape(moments.shape)
    pairs = (q + 1) * q
    beta_b, b_b = (x.reshape(members, groups, -1, pairs) for x in (beta_b, b_b))
    return Curvature(beta_beta, beta_b, b_b, moments)
