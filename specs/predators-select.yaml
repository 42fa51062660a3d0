# Moral et al.'s (2020) selection, on simulated data: seconds until a predator attacks.
#   survmix select specs/predators-select.yaml
data:
  path: ../data/predators-simulated.csv
  factors: {consumption: [none, unparasitised, parasitised]}   # the first level is the reference
response: {time: seconds, event: attacked, censor_at: 3600}
distribution: exponentiated-weibull
location: species * gender + consumption
scale: species * gender + consumption
select:
  merge: [consumption]                  # its levels may be pooled
  add: {scale: [species:consumption]}   # tested once nothing more can go
