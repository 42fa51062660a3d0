# A simulated split plot: cultivars on whole plots, fungicides on sub-plots. Cultivars are tested
# against the whole plots, and so have fewer degrees of freedom.
#   survmix fit specs/split-plot.yaml
#   survmix means specs/split-plot.yaml
data: ../data/blight-split-plot-simulated.csv
response: {successes: diseased, trials: spikes}
distribution: binomial
location: cultivar * fungicide
random: [block/cultivar/fungicide]
means: {of: [fungicide], by: [cultivar]}
