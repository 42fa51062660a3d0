# The simulation of Isiaho's frailty paper: each distribution is fitted as itself and as a gamma. The paper
# gives no baseline and no distribution of censoring; here the hazard is constant and follow-up has one end.
#   survmix study specs/study-frailty.yaml --set study.replicates=2 --set study.scenarios.groups=10
distribution: cox
hazard: treatment
random: [{group: cluster, distribution: $law}]
assume: [independent]   # the treatment is given to individuals within each cluster
study:
  design:
    cluster: $groups
    treatment: [control, treated]
    member: $half
  follow_up: {censored: 0.4}
  truth:
    hazard:Intercept: 0
    hazard:treatment[treated]: 0.693147
    cluster:hazard:Intercept: $variance
  models:
    own:
    gamma: {random: [{group: cluster, distribution: gamma}]}
  scenarios:
    law: [gamma, inverse-gaussian, positive-stable, normal]
    variance: [0.2, 2]
    groups: [10, 20]         # the paper's 100 and 400 rows are 10 × 10 and 20 × 20
    half: [5, 10]
  replicates: 1000
