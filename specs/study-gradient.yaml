# The size and power of the gradient test, for one random intercept and a fifth of the times censored.
#   survmix study specs/study-gradient.yaml --set study.replicates=2 --set study.scenarios.groups=20 --set study.scenarios.law=normal
distribution: weibull
location: between + within
random: [piece]
diagnose: {simulations: 99}
study:
  design:
    piece: $groups
    between: {uniform: [0, 1]}
    measurement: 10
    within: {uniform: [0, 1]}
  follow_up: {censored: 0.2}
  effects: $law
  truth:
    location:Intercept: 1
    location:between: 2
    location:within: 1
    scale:Intercept: -0.5
    piece:location:Intercept: 1
  checks: [gradient]
  scenarios:
    law: [normal, uniform, mixture, exponential, log-gamma, lognormal]
    groups: [20, 50]
  replicates: 1000
