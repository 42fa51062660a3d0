# How many cages? Beetles are checked daily for two weeks, and the dust shortens life by 20% or 30%.
#   survmix study specs/study-power.yaml --set study.replicates=10
distribution: weibull
location: treatment
random: [cage]
study:
  design:
    treatment: [control, dust]
    cage: $cages           # for each treatment
    beetle: 20             # in each cage
  follow_up: {end: 14, checked_every: 1}
  truth:
    location:Intercept: 2.5
    location:treatment[dust]: $effect
    scale:Intercept: -0.7
    cage:location:Intercept: 0.03
  scenarios:
    cages: [3, 5, 8, 12, 16, 20]
    effect: [-0.22, -0.36]
  power: {of: "location:treatment", wanted: 0.8}
  replicates: 1000
