# Simulated data: a treatment given to whole cages, set out in blocks.
# The treatment is tested on the degrees of freedom of the cages, not of the insects.
#   survmix fit specs/cages.yaml
data: ../data/cages-nested-simulated.csv
response: {time: days, censored: alive}
distribution: weibull
location: treatment
random: [block/cage]           # blocks, and cages within them
