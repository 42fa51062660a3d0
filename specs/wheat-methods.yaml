# Model B under several methods, as in Table 3 of Madden and Ojiambo (2024), on simulated wheat.
#   survmix compare specs/wheat-methods.yaml
data:
  path: ../data/wheat-simulated.csv
  factors: {treatment: [control, A, B, C, D, E]}
response: {successes: diseased, trials: spikes}
distribution: binomial
location: treatment
random: [block/treatment]
compare:
  methods: [rspl, mspl, laplace, quadrature, h-likelihood]   # add `firth`, or `bayes`
