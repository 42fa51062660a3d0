# Model C of Madden and Ojiambo (2024), on simulated wheat: the binomial variance has a free multiplier.
#   survmix fit specs/wheat-c.yaml
data:
  path: ../data/wheat-simulated.csv
  factors: {treatment: [control, A, B, C, D, E]}
response: {successes: diseased, trials: spikes}
distribution: binomial
location: treatment
random: [block]
quasi: true
control: {treatment: control}
