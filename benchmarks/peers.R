# Rscript peers.R WORKLOAD FILE: prints the seconds that the peer takes to read and analyse the file.
arguments <- commandArgs(trailingOnly = TRUE)
on_covariates <- function(count) reformulate(paste0("x", seq_len(count)), "Surv(time, dead)")

# The recipe of Moral et al. (2020): BFGS with numerical gradients, each refit started at the fit.
predator_envelope <- function(d) {
  design <- model.matrix(~ stinkbug + ate, d)
  minus_loglik <- function(theta, y, event) {
    log_sigma <- drop(design %*% theta[2:4])
    z <- (y - theta[1]) * exp(-log_sigma)
    a <- exp(theta[5])
    log_g <- log(-expm1(-exp(z)))
    density <- theta[5] - log_sigma + (a - 1) * log_g + z - exp(z)
    -sum(density[event]) - sum(log(-expm1(a * log_g[!event])))
  }
  maximise <- function(start, y, event) optim(start, minus_loglik, y = y, event = event, method = "BFGS")$par
  theta <- maximise(c(3, 1, 0, 0, 1), log(d$time), d$dead == 1)
  sigma <- exp(drop(design %*% theta[2:4]))
  for (i in 1:999) {
    y <- theta[1] + sigma * log(-log1p(-runif(nrow(d))^exp(-theta[5])))
    maximise(theta, pmin(y, log(3600)), y < log(3600))
  }
}

peers <- list(
  predator_envelope = list(package = "stats", run = predator_envelope),
  weibull_1m = list(package = "survival", run = function(d) survreg(on_covariates(10), d)),
  weibull_mixed_100k = list(package = "survival", run = function(d) survreg(on_covariates(5), d, cluster = cage)),
  cox_1m = list(package = "survival", run = function(d) coxph(on_covariates(10), d)),
  frailty_200k = list(package = "survival", run = function(d) coxph(update(on_covariates(5), ~ . + frailty(cage)), d)),
  kenward_roger_4k = list(package = "lmerTest", run = function(d) {
    anova(lmer(yield ~ cultivar * spray + (1 | site / block / cultivar), d), ddf = "Kenward-Roger")
  }),
  gee_100k = list(package = "geepack", run = function(d) {
    summary(geeglm(y ~ x1 + x2 + x3 + x4 + x5, poisson, d, id = cage, corstr = "exchangeable"))
  }),
  means_100 = list(package = c("survival", "emmeans"), run = function(d) {
    fit <- survreg(Surv(time, dead) ~ variety, d)
    summary(pairs(emmeans(fit, "variety", data = d)), infer = TRUE)  # Tukey; no letters
  }),
  two_effects = list(package = "gamlss", run = function(d) {
    d$piece <- factor(d$piece)
    gamlss(time ~ b1 + w1 + random(piece), ~ b2 + w2 + random(piece),
           family = WEI3, data = d, n.cyc = 500, trace = FALSE)
  })
)

peer <- peers[[arguments[1]]]
for (name in c("data.table", peer$package)) suppressMessages(library(name, character.only = TRUE))
set.seed(1)
began <- proc.time()[["elapsed"]]
d <- fread(arguments[2], data.table = FALSE)
invisible(peer$run(d))
cat(proc.time()[["elapsed"]] - began, "\n")
