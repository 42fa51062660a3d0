# Model B of Madden and Ojiambo (2024), on simulated wheat: each plot has an effect of its own.
#   survmix fit specs/wheat-b.yaml
#   survmix means specs/wheat-b.yaml
# By maximum likelihood, in place of pseudo-likelihood:
#   survmix fit specs/wheat-b.yaml --set method=quadrature
data:
  path: ../data/wheat-simulated.csv
  factors: {treatment: [control, A, B, C, D, E]}
response: {successes: diseased, trials: spikes}
distribution: binomial
location: treatment
random: [block/treatment]
control: {treatment: control}
