# What a flexible distribution mends, in the corner of the misspecification study where normal effects do worst.
#   survmix study specs/study-flexible.yaml --set study.replicates=2 --set study.scenarios.law=exponential
distribution: weibull-mean
location: x1b + x1w
shape: x2b + x2w
random: [{group: piece, location: 1, shape: 1, correlated: false}]
assume: [independent]   # the pieces are the only groups
study:
  design:
    piece: 50
    x1b: {uniform: [0, 1]}
    x2b: {uniform: [0, 1]}
    measurement: 10
    x1w: {uniform: [0, 1]}
    x2w: {uniform: [0, 1]}
  effects: $law
  truth:
    location:Intercept: 1
    location:x1b: 2
    location:x1w: 1
    shape:Intercept: -0.5
    shape:x2b: 2.5
    shape:x2w: 3.5
    piece:location:Intercept: 2
    piece:shape:Intercept: 2
  models:
    normal:
    log-gamma: {random: [{group: piece, location: 1, shape: 1, correlated: false, distribution: log-gamma}]}
    skew-normal: {random: [{group: piece, location: 1, shape: 1, correlated: false, distribution: skew-normal}]}
    mixture: {random: [{group: piece, location: 1, shape: 1, correlated: false, distribution: mixture}]}
  scenarios:
    law: [normal, mixture, exponential, log-gamma, lognormal]
  replicates: 1000
