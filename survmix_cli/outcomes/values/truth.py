"""A study's simulated counts, proportions or measurements."""

import numpy as np

from survmix_cli.arrays import Array
from survmix_cli.data.responses.values import Values
from survmix_cli.experiments.truth import Truth
from survmix_cli.families.glms.glm import Glm
from survmix_cli.outcomes.values.response import transform_of


class ValueTruth(Truth):
    def draw(self, rng: np.random.Generator) -> tuple[dict[str, Array], Values]:
        covariates, model, eta = self.predictors(1, rng)
        assert isinstance(model.family, Glm)
        (y,) = model.family.simulate(model.response[1], eta, rng)[0]
        y = transform_of(self.job.spec).inverse(y)
        return covariates, Values(y, self.job.dataset.values.trials)

    def columns(self, response: Values) -> dict[str, Array]:
        return {"y": response.y} | ({} if response.trials is None else {"trials": response.trials})
