# Simulated data: jars of beetles, looked at once a day.
#   survmix fit specs/beetles.yaml
#   survmix predict specs/beetles.yaml
#   survmix means specs/beetles.yaml
data: ../data/beetle-jars-simulated.csv
response: {time: day, event: dead, checked_every: 1}   # found dead on day 6: died in (5, 6]
distribution: weibull
location: strain * dust
random: [jar]
control: {dust: control}                               # for Abbott's correction
predict: {times: [5, 10], quantiles: [0.5]}            # mortality by days 5 and 10, and the LT50
means: {of: [dust], by: [strain], compare: control}
