# The model that Moral et al. (2020) end with, on simulated data, with the day as a random effect.
#   survmix fit specs/predators.yaml
#   survmix envelope specs/predators.yaml
# A Weibull with the same terms fails the envelope:
#   survmix envelope specs/predators.yaml --set distribution=weibull --fail-on-misfit
data: ../data/predators-simulated.csv
response: {time: seconds, event: attacked, censor_at: 3600}   # each dish was watched for an hour
distribution: exponentiated-weibull
scale: species + consumed
random: [day]
assume: [independent]   # each predator was tested alone, in a dish of its own
