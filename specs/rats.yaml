# Real data: days until a tumour in 300 rats, three to a litter, one of which got a drug (rx = 1).
#   survmix fit specs/rats.yaml
#   survmix select specs/rats.yaml
#   survmix envelope specs/rats.yaml
#   survmix report specs/rats.yaml
data: ../data/rats.csv
response: {time: time, event: status}   # status 0: no tumour when last seen
distribution: weibull
location: rx + sex                      # what stretches or shortens the times
scale: rx                               # what changes their spread
random: [litter]                        # litter mates are alike
select:
  keep: {location: [rx]}                # the question of the study stays in
