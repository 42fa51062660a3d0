# The analysis of Isiaho et al. (2024), on simulated bees: two species and seven treatments in 111
# cages, looked at daily for ten days.
# Kaplan–Meier curves, cage by cage:
#   survmix describe specs/bees-frailty.yaml
# The Cox model beside three frailties:
#   survmix compare specs/bees-frailty.yaml
# Hazard ratios, the variance, Kendall's τ and both tests of heterogeneity:
#   survmix fit specs/bees-frailty.yaml
# Conditional and marginal hazards, and their ratios:
#   survmix predict specs/bees-frailty.yaml
# For another frailty: --set 'random=[{group: cage, distribution: positive-stable}]'
data: ../data/bees-simulated.csv
response: {time: day, event: dead}
distribution: cox
hazard: species + treatment
ties: breslow            # as in the paper; without this line, survmix uses a better rule
random:
  - {group: cage, distribution: gamma}
control: {treatment: control}
compare: {distributions: [cox, gamma, inverse-gaussian, positive-stable]}
predict: {times: [5, 10], quantiles: [0.1]}
means: {of: [treatment], compare: control}
