# Model A of Madden and Ojiambo (2024), on simulated wheat: plots differ only by chance.
# That is seldom true, and `fit` warns that the errors are too small.
#   survmix fit specs/wheat-a.yaml
# The models that have a likelihood, side by side:
#   survmix compare specs/wheat-a.yaml specs/wheat-b.yaml specs/wheat-d.yaml
data:
  path: ../data/wheat-simulated.csv
  factors: {treatment: [control, A, B, C, D, E]}
response: {successes: diseased, trials: spikes}
distribution: binomial
location: treatment
random: [block]
assume: [independent]   # as model A does; without this line, each plot gets an effect
control: {treatment: control}
