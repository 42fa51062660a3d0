# The 960 scenarios of Hernández and Giampaoli (2018). The fits take the effects to be normal.
# One corner of it:
#   survmix study specs/study-misspecified-weibull.yaml --set study.replicates=2 --set study.scenarios.groups=10 --set study.scenarios.size=10 --set study.scenarios.variance=1
distribution: weibull-mean
location: x1b + x1w
shape: x2b + x2w
random: [{group: piece, location: 1, shape: 1, correlated: false}]
assume: [independent]   # the pieces are the only groups
study:
  design:
    piece: $groups
    x1b: {uniform: [0, 1]}   # one value for each piece
    x2b: {uniform: [0, 1]}
    measurement: $size
    x1w: {uniform: [0, 1]}   # and one for each measurement
    x2w: {uniform: [0, 1]}
  effects: $law
  truth:
    location:Intercept: 1
    location:x1b: 2
    location:x1w: 1
    shape:Intercept: -0.5
    shape:x2b: 2.5
    shape:x2w: 3.5
    piece:location:Intercept: $variance
    piece:shape:Intercept: $variance
  scenarios:
    groups: [5, 10, 15, 20, 25, 30, 35, 40, 45, 50]
    law: [normal, uniform, mixture, exponential, log-gamma, lognormal]
    size: [5, 10, 15, 20]
    variance: [0.5, 1, 1.5, 2]
  replicates: 1000
