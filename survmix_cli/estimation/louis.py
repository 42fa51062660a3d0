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
from typing import NamedTuple

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.estimation.group_tiles import Tile
from survmix_cli.estimation.likelihood import weighted_products
from survmix_cli.estimation.model import Model
from survmix_cli.estimation.newton import Evaluation, positive_inverse
from survmix_cli.families.jet import Jet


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


def integrate(tile: Tile, u: list[Array], log_weights: Array, drifting: bool) -> Integrated:
    """`log_weights` holds each node's weight times the normal density of u there."""
    terms, nodes = _at_nodes(tile, u)
    log_terms = (tile.weights[:, :, None, :] @ terms.value)[:, :, 0] + log_weights
    log_terms[np.isnan(log_terms)] = -np.inf
    peak = log_terms.max(axis=-1, keepdims=True)
    posterior = np.exp(log_terms - peak)
    total = posterior.sum(axis=-1, keepdims=True)
    posterior /= total
    if not (log_terms - peak > -1e100).all():  # a node of no weight may have overflowed
        terms = terms.map(lambda part: np.where(posterior[:, :, None, :] > 0, part, 0.0))
    one_u = np.concatenate([np.ones_like(nodes[:, :, :1]), nodes], axis=2)
    curvature = _curvature(tile, terms, one_u, posterior)
    gradient, hessian, drift = _derivatives(tile, terms, one_u, posterior, curvature, drifting)
    mean = curvature.moments[:, :, 0, 1:]
    covariance = ((nodes - mean[..., None]) * posterior[:, :, None]) @ nodes.mT
    value = (peak + np.log(total)).sum(axis=(1, 2))
    mean_drift = np.einsum("bga,bgaqp->bgqp", curvature.moments[:, :, 0], drift)
    return Integrated(Evaluation(value, gradient, hessian), mean_drift, mean, covariance)


def _at_nodes(tile: Tile, u: list[Array]) -> tuple[Jet, Array]:
    grid = u[-1].shape[:-2]

    def by_group(part: Array) -> Array:
        if part.shape[:-1] != grid:
            part = np.broadcast_to(part, (*grid, part.shape[-1]))
        return part.reshape(-1, *tile.shape).transpose(1, 2, 3, 0)

    terms = tile.conditional(u, range(len(tile.fixed))).map(by_group)
    nodes = np.empty((len(u), *u[-1].shape))
    for e, part in enumerate(u):
        nodes[e] = part
    return terms, nodes.reshape(len(u), -1, *tile.shape[:2]).transpose(2, 3, 0, 1).copy()


class Drift(NamedTuple):
    u: Array  # [.., a, u, θ]: ∂u/∂θ, as coefficients of ūₐ
    score: Array  # what it adds to the score at each node
    hessian: Array  # and to the Hessian, beyond its move of b


def _derivatives(
    tile: Tile, terms: Jet, one_u: Array, posterior: Array, curvature: Curvature, drifting: bool
) -> tuple[Array, Array, Array]:
    """The gradient E[s], the Hessian E[H] + Var(s), and the drift."""
    model, u = tile.model, one_u[:, :, 1:]
    (rows, columns), (score_beta, score_b) = model.entries, _scores(tile, terms)
    # Entry (d, e) of L acts as the coefficient of uₑ in effect d.
    score = np.concatenate([*score_beta, score_b[:, :, rows] * u[:, :, columns]], axis=2)
    drift = Drift(np.zeros((*one_u.shape[:3], u.shape[2], model.size)), np.zeros(1), np.zeros(1))
    if drifting:
        drift = _drift(tile, score_b, one_u, posterior, curvature)
        score += drift.score
    mean = score @ posterior[..., None]
    score -= mean
    variance = ((score * posterior[:, :, None]) @ score.mT).sum(axis=1)
    hessian = _mean_hessian(tile, curvature, drift.u) + drift.hessian + variance
    return mean[..., 0].sum(axis=1), hessian, drift.u


def _mean_hessian(tile: Tile, curvature: Curvature, drift: Array) -> Array:
    """The chain rule from (β, b) to θ, where b moves with L and with the drift."""
    model, (rows, columns), p = tile.model, tile.model.entries, tile.model.coefficients
    move = tile.factor[:, None, None] @ drift
    move[:, :, 1 + columns, rows, np.arange(p, model.size)] += 1
    move = move.reshape(*tile.shape[:2], -1, model.size)
    mixed, hessian = (
        _over_groups(curvature.beta_b.mT, move),
        _over_groups(move, curvature.b_b @ move),
    )
    hessian[:, :p] += mixed
    hessian[:, :, :p] += mixed.mT
    hessian[:, :p, :p] += curvature.beta_beta
    return hessian


def _drift(
    tile: Tile, score_b: Array, one_u: Array, posterior: Array, curvature: Curvature
) -> Drift:
    model, factor, q = tile.model, tile.factor[:, None], score_b.shape[2]
    (rows, columns), p, lead = model.entries, model.coefficients, tile.shape[:2]
    score_u = factor.mT @ score_b - one_u[:, :, 1:]
    pull = factor.mT @ curvature.b_b[..., :q, :q]
    inverse = positive_inverse(np.eye(q) - pull @ factor)[0]
    undo = inverse @ pull  # the move in u that answers a unit shift of b
    # E[score in b · ū], less the multiple of E[score in u · ū] that is only quadrature error.
    slopes = ((score_b + undo.mT @ score_u) * posterior[:, :, None]) @ one_u.mT
    slopes[..., 1:] += undo.mT
    drift = np.zeros((*lead, q + 1, q, model.size))
    drift[:, :, 0, :, :p] = inverse @ (curvature.beta_b[..., :q] @ factor).mT
    drift[:, :, 0, :, p:] = inverse[..., columns] * slopes[:, :, None, rows, 0]
    drift.swapaxes(2, 3)[..., 1 + columns, np.arange(p, model.size)] = undo[..., rows]
    along = (one_u[:, :, :, None] * score_u[:, :, None]).reshape(*lead, (q + 1) * q, -1)
    score = drift.reshape(*lead, -1, model.size).mT @ along
    score[:, :, p:] += undo[:, :, columns, rows, None]  # the drift's Jacobian
    return Drift(drift, score, _drift_terms(model, drift, slopes, curvature.moments))


def _drift_terms(model: Model, drift: Array, slopes: Array, moments: Array) -> Array:
    """What the drift adds to the Hessian through the prior, its Jacobian and the product Lu."""
    rows, columns = model.entries
    prior = (moments @ drift.reshape(*drift.shape[:3], -1)).reshape(drift.shape)
    linear = drift[:, :, 1:]
    total = -_over_groups(drift, prior) - _over_groups(linear, linear.swapaxes(2, 3))
    product = np.einsum("bgla,bgalp->blp", slopes[:, :, rows], drift[:, :, :, columns])
    total[:, model.coefficients :] += product
    total[:, :, model.coefficients :] += product.mT
    return total


def _over_groups(left: Array, right: Array) -> Array:
    """left′ · right, summed over every axis between the first and the last."""
    size = math.prod(left.shape[1:-1])
    return left.reshape(len(left), size, -1).mT @ right.reshape(len(right), size, -1)


def _scores(tile: Tile, terms: Jet) -> tuple[list[Array], Array]:
    def summed(columns: Array, k: int) -> Array:
        return (columns.swapaxes(0, 1) * tile.weights[:, :, None]) @ terms.first[k]

    by_b = [summed(tile.covariates[[d]], e.predictor) for d, e in enumerate(tile.model.effects)]
    return [summed(x, k) for k, x in enumerate(tile.designs)], np.concatenate(by_b, axis=2)


def _curvature(tile: Tile, terms: Jet, one_u: Array, posterior: Array) -> Curvature:
    model, (members, groups, width), q = tile.model, tile.shape, one_u.shape[2] - 1
    weights = (one_u * posterior[:, :, None])[:, :, None] * one_u[:, :, :, None]
    moments, weights = weights.sum(axis=-1), weights.reshape(members, groups, (q + 1) ** 2, -1)
    beta_beta = np.zeros((members, model.coefficients, model.coefficients))
    beta_b = np.zeros((members, groups, model.coefficients, q + 1, q))
    b_b = np.zeros((members, groups, q + 1, q, q + 1, q))
    flat = [x.reshape(len(x), groups * width) for x in tile.designs]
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
            design = tile.designs[other].swapaxes(0, 1)
            beta_b[:, :, model.spans[other], :, d] = design @ along[:, :, : q + 1].mT
            for c, partner in enumerate(model.effects):
                if partner.predictor == other:
                    summed = along @ tile.covariates[c][..., None]
                    b_b[:, :, :, c, :, d] = summed.reshape(moments.shape)
    pairs = (q + 1) * q
    beta_b, b_b = (x.reshape(members, groups, -1, pairs) for x in (beta_b, b_b))
    return Curvature(beta_beta, beta_b, b_b, moments)
