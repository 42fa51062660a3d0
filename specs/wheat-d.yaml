# Model D of Madden and Ojiambo (2024), on simulated wheat: each plot's probability is drawn from a beta distribution.
#   survmix fit specs/wheat-d.yaml
data:
  path: ../data/wheat-simulated.csv
  factors: {treatment: [control, A, B, C, D, E]}
response: {successes: diseased, trials: spikes}
distribution: beta-binomial
location: treatment
random: [block]
control: {treatment: control}
