# A simulated bioassay of two strains, in which some undosed larvae die too.
#   survmix fit specs/doses.yaml
# LC50, LC90 and the resistance ratio:
#   survmix means specs/doses.yaml
data:
  path: ../data/larvae-doses-simulated.csv
  factors: {strain: [lab, field]}
response: {successes: dead, trials: tested}
distribution: binomial
link: probit
location: strain + log10(dose)
natural_mortality: 1
control: {dose: 0}
means: {of: [strain], dose: dose}
