# Simulated data: jars of beetles, looked at once a day.
#   survmix fit specs/beetles.yaml
data: ../data/beetle-jars-simulated.csv
response: {time: day, event: dead, checked_every: 1}   # found dead on day 6: died in (5, 6]
distribution: weibull
location: strain * dust
random: [jar]
