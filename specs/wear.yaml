# Hernández and Giampaoli's (2018) model, on simulated data: each piece has its own mean and shape.
#   survmix fit specs/wear.yaml
data: ../data/wear-simulated.csv
response: time                 # nothing is censored
distribution: weibull-mean
location: x1b + x1w            # log of the mean
shape: x2b + x2w               # log of the Weibull shape
random:
  - group: piece
    location: 1
    shape: 1
    correlated: false
