# Five simulated samples from each plot. They are not replicates of the treatment, so the plot
# keeps its own effect and the samples are nested in it.
#   survmix fit specs/subsamples.yaml
data:
  path: ../data/leaf-samples-simulated.csv
  factors: {treatment: [control, A, B, C]}
response: {successes: diseased, trials: leaves}
distribution: binomial
location: treatment
random: [block/treatment/sample]
