"""An example to try at once: a spec, and simulated data for it."""

import numpy as np

SPEC = """\
# An example on simulated data: 12 cages of 25 insects, with the dead counted every other day.
#   survmix fit example.yaml
#   survmix envelope example.yaml
data:
  path: example-simulated.csv
  factors: {spray: [water, neem, fungus]}   # the first level is the reference
response:
  time: day
  count: dead
  counts: new          # newly dead at each inspection; or cumulative, or alive
  unit: [cage]
  at_start: 25
distribution: weibull
location: spray        # what lengthens or shortens life
random: [unit]         # insects in one cage are not independent
"""


def example_files() -> dict[str, bytes]:
    rng, days = np.random.default_rng(1), np.arange(0, 15, 2)
    lines = ["cage,spray,day,dead"]
    sprays = [("water", 18), ("neem", 11), ("fungus", 7)]  # each with its Weibull scale
    for cage, (spray, scale) in enumerate(sprays * 4, start=1):
        deaths = np.histogram(scale * rng.lognormal(0, 0.2) * rng.weibull(2.2, 25), days)[0]
        lines += [f"{cage},{spray},{day},{n}" for day, n in zip(days[1:], deaths, strict=True)]
    table = "\n".join([*lines, ""])
    return {"example.yaml": SPEC.encode(), "example-simulated.csv": table.encode()}
