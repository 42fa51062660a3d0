"""Priors, in the coordinates of the search."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from survmix_cli.arrays import Array
from survmix_cli.fitting.prepared import Prepared
from survmix_cli.fitting.start import least_squares_starts

SPREAD = 2.5  # of what one term adds to a typical row's predictor
SHAPE_SPREAD = 1.0
EFFECT_SPREAD = 1.5  # of the half-normal on an effect's SD
LKJ = 2.0


class Stated(NamedTuple):
    """What a spec gives, in the units that are reported. None is the default."""

    coefficients: tuple[tuple[float, float] | None, ...] = ()  # mean and SD, for each predictor
    sd: float | None = None
    terms: tuple[tuple[int, ...], ...] = ()  # for each predictor, the term that each column is of


class Priors(NamedTuple):
    centre: Array
    precision: Array  # of the coefficients, which are normal
    sd_scales: Array

    @staticmethod
    def of(prepared: Prepared, stated: Stated) -> Priors:
        """The default is Zellner's for each term, so units and the reference level do not matter.

        A term's columns share its variance. Otherwise each of 20 treatments could lie 11 logits out.
        """
        model, centres, precisions = prepared.model, [], []
        start = least_squares_starts(model)[0]
        weights = model.weights / model.weights.sum()
        for k, (x, basis) in enumerate(zip(model.designs, prepared.bases, strict=True)):
            if normal := stated.coefficients[k]:
                natural = basis.to_natural[basis.independent]
                centres.append(np.linalg.solve(natural, np.full(len(x), normal[0])))
                precisions.append(natural.T @ natural / normal[1] ** 2)
            else:
                constant, shape = x @ weights, model.family.predictors[k] == "shape"
                centres.append(constant * (constant @ start[model.spans[k]]) * (not shape))
                terms = np.array(stated.terms[k], int)[basis.independent]
                widths = np.bincount(terms)[terms]
                precisions.append(np.diag(widths) / (SHAPE_SPREAD if shape else SPREAD) ** 2)
        units = prepared.effect_units
        scales = stated.sd * units if stated.sd else np.full(len(units), EFFECT_SPREAD)
        return Priors(np.concatenate(centres), block_diag(*precisions), scales)
