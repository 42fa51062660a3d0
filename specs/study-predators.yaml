# The simulation of Moral et al. (2020), on balanced designs near theirs of 36, 132 and 480 predators.
#   survmix study specs/study-predators.yaml --set study.replicates=2
distribution: exponentiated-weibull
scale: species + consumed
random: [day]
assume: [independent]   # each predator is tested alone
study:
  design:
    day: 4
    species: [earwig, stinkbug]
    consumed: [no, yes]
    predator: $each          # 2, 8 and 30 give 32, 128 and 480 rows
  follow_up: {censored: $censored}
  truth:
    location:Intercept: 2.78
    scale:Intercept: 1.10
    scale:species[stinkbug]: 0.47
    scale:consumed[yes]: -0.51
    shape:Intercept: 2.17
    day:location:Intercept: $variance
  scenarios:
    each: [2, 8, 30]
    variance: [0, 1, 3]
    censored: [0, 0.15, 0.3]
  replicates: 1000
