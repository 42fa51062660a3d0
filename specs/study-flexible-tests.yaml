# False alarms for a treatment of whole cages, when a flexible distribution is fitted to normal effects.
#   survmix study specs/study-flexible-tests.yaml --set study.replicates=2 --set study.scenarios.cages=6
distribution: weibull
location: treatment
random: [cage]
study:
  design: {treatment: [a, b], cage: $cages, insect: 8}
  truth: {"location:Intercept": 2, "scale:Intercept": -0.7, "cage:location:Intercept": 0.36}
  models:
    normal:
    log-gamma: {random: [{group: cage, distribution: log-gamma}]}
    skew-normal: {random: [{group: cage, distribution: skew-normal}]}
    mixture: {random: [{group: cage, distribution: mixture}]}
  scenarios:
    cages: [6, 20]         # for each treatment
  replicates: 1000
