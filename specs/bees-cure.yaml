# The marginal cure model of Isiaho et al. (2024), on simulated bees. Most never die, so `incidence`
# says whether a bee dies, and `hazard` says when.
#   survmix describe specs/bees-cure.yaml
#   survmix fit specs/bees-cure.yaml
# The paper's other fit:
#   survmix fit specs/bees-cure.yaml --set method.correlation=independence
# Cox–Snell residuals:
#   survmix diagnose specs/bees-cure.yaml --set diagnose.sensitivity=none
data: ../data/bees-simulated.csv
response: {time: day, event: dead}
distribution: cox
incidence: species + treatment
hazard: species + treatment
ties: breslow            # as in the paper; remove this line for Efron's rule, which is better
method: {name: gee, cluster: cage, correlation: exchangeable}
control: {treatment: control}
means: {of: [treatment], compare: control}
