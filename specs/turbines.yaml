# Real data: turbine wheels, each inspected once and found either cracked or sound.
#   survmix fit specs/turbines.yaml
data:
  path: ../data/turbine-wheels.csv
  weights: wheels                                # each row stands for this many wheels
response: {lower: sound_at, upper: cracked_by}   # an empty bound is open
distribution: lognormal
