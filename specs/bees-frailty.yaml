# The analysis of Isiaho et al. (2024), on simulated bees: two species and seven treatments in 111
# cages, looked at daily for ten days.
#   survmix describe specs/bees-frailty.yaml    Kaplan–Meier curves, cage by cage
#   survmix compare specs/bees-frailty.yaml     the Cox model and three frailties
#   survmix fit specs/bees-frailty.yaml         hazard ratios, the variance, Kendall's τ, both tests
#   survmix predict specs/bees-frailty.yaml     conditional and marginal hazards and their ratios
#   survmix report specs/bees-frailty.yaml      all of that, with checks, on one page
# For another frailty: --set 'random=[{group: cage, distribution: positive-stable}]'
data: ../data/bees-simulated.csv
response: {time: day, event: dead}
distribution: cox
hazard: species + treatment
ties: breslow            # as in the paper; remove this line for Efron's rule, which is better
random:
  - {group: cage, distribution: gamma}
control: {treatment: control}
compare: {distributions: [cox, gamma, inverse-gaussian, positive-stable]}
predict: {times: [5, 10], quantiles: [0.1]}
means: {of: [treatment], compare: control}
