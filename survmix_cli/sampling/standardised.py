"""Coordinates in which the posterior is close to standard normal, whatever the variances are.

With few, well-observed groups, the effects and the intercept lie along a ridge that bends as a
variance changes, and a sampler crawls. Given L, a fixed parabola for the data makes v = (β, u) normal
with mean m and precision P = RR′. Sampling z in v = m + R′⁻¹z removes the ridge. It is only a change
of variables, so the posterior is exact however rough the parabola is.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf, dtrtri

from survmix_cli.arrays import Array
from survmix_cli.numerics.newton import Evaluation, concave, maximise
from survmix_cli.sampling.density import JointDensity

COLLAPSE = 2.0  # a fall in the log of a spread
MOST_SIZE = 250  # beyond this the algebra costs more than it saves


class Standardised:
    """A point is laid out as the density's is, with z in the place of v."""

    def __init__(self, density: JointDensity, start: Array) -> None:
        self.density, fixed = density, density.model.coefficients
        self.free = np.r_[:fixed, density.model.size : density.size]
        self.places = (density.to_b + fixed, density.from_u + fixed)
        size = len(self.free)
        self.identity = np.diag(np.arange(size) < fixed).astype(float)
        self.prior = block_diag(density.priors.precision, np.eye(size - fixed))
        self.prior_linear = self.prior @ np.r_[density.priors.centre, np.zeros(size - fixed)]
        self.halved_triangle = np.tri(size) - np.eye(size) / 2
        self._fit_quadratic(start)

    def _scaling(self, numbers: Array) -> Array:
        """S, with (β, b) = Sv."""
        scaling = self.identity.copy()
        scaling[self.places] = self.density.entries_of_l(numbers)[self.density.of_entry]
        return scaling

    def _fit_quadratic(self, start: Array) -> None:
        """At the joint mode. If effects fit so well there that a spread collapses, it is held at its start."""
        model = self.density.model
        scaling = self._scaling(start[self.density.entries])
        first = start[self.free]
        spreads = np.arange(model.spans[0].stop, model.coefficients)
        mode, settled = self._mode(scaling, first, held := spreads[:0])
        pairs = zip(model.spans[1:], model.designs[1:], strict=True)
        fall = [(first - mode)[span] @ x for span, x in pairs]
        if not settled or np.max(fall, initial=0) > COLLAPSE:
            mode = self._mode(scaling, first, held := spreads)[0]
        _, slope, hessian = self.density.curved(scaling @ mode)
        slope[held], self.curvature = 0, -concave(hessian[None])[0]
        self.linear = slope + self.curvature @ scaling @ mode

    def _mode(self, scaling: Array, first: Array, held: Array) -> tuple[Array, bool]:
        moving = np.delete(np.eye(len(first)), held, axis=1)

        def joint(steps: Array, _: Array) -> Evaluation:
            v = first + moving @ steps[0]
            value, slope, hessian = self.density.curved(scaling @ v)
            prior_score = self.prior_linear - self.prior @ v
            hessian = scaling.T @ hessian @ scaling - self.prior
            value += v @ (prior_score + self.prior_linear) / 2
            parts = value, (slope @ scaling + prior_score) @ moving, moving.T @ hessian @ moving
            return Evaluation(*(np.asarray(part)[None] for part in parts))

        found = maximise(joint, np.zeros((1, moving.shape[1])), 1e-4, 50)
        return first + moving @ found.point[0], bool(found.settled[0])

    def _given(self, numbers: Array) -> tuple[Array, Array, Array]:
        """The curvature times S, R⁻¹ and m."""
        scaling = self._scaling(numbers)
        cs = self.curvature @ scaling
        inverse = dtrtri(dpotrf(scaling.T @ cs + self.prior, lower=1)[0], lower=1)[0]
        return cs, inverse, inverse @ (self.linear @ scaling + self.prior_linear) @ inverse

    def natural(self, point: Array) -> Array:
        _, inverse, mean = self._given(point[self.density.entries])
        moved = point.copy()
        moved[self.free] = mean + point[self.free] @ inverse
        return moved

    def __call__(self, point: Array) -> tuple[float, Array]:
        density, z, moved = self.density, point[self.free], point.copy()
        cs, inverse, mean = self._given(numbers := point[density.entries])
        moved[self.free] = mean + z @ inverse
        value, gradient = density(moved)
        gradient[self.free] = by_z = inverse @ gradient[self.free]
        # Back through m, the Cholesky factor and the Jacobian, to P and then to S.
        solved, inner = by_z @ inverse, z[:, None] * by_z
        inner.flat[:: len(z) + 1] += 1
        by_precision = inverse.T @ (inner * self.halved_triangle) @ inverse + solved[:, None] * mean
        by_scaling = self.linear[:, None] * solved - cs @ (by_precision + by_precision.T)
        by_entry = np.bincount(density.of_entry, by_scaling[self.places])
        gradient[density.entries] += density.by_numbers(numbers, by_entry)
        return value + np.log(inverse.diagonal()).sum(), gradient
