# The usual analysis in R of each data set that calibration.py simulated: Rscript calibration.R MODEL FILE
# It prints the percentages in which the test of `spray` rejects, and in which its 95% intervals cover.
arguments <- commandArgs(TRUE)
model <- sub("-\\d+", "", arguments[1])
sets <- read.csv(arguments[2], stringsAsFactors = TRUE)
for (name in intersect(c("block", "cage", "day"), names(sets))) sets[[name]] <- factor(sets[[name]])
library(survival)

wald <- function(estimates, covariance) {
  own <- grep("^spray", names(estimates))
  b <- estimates[own]
  v <- as.matrix(covariance)[own, own, drop = FALSE]
  c(pchisq(b %*% solve(v, b), length(b), lower.tail = FALSE) < 0.05, mean(abs(b) < qnorm(0.975) * sqrt(diag(v))))
}
plain <- function(fit) wald(coef(fit), vcov(fit))
mixed <- function(fit) wald(nlme::fixef(fit), vcov(fit))
tmb <- function(formula, family, d) {
  fit <- glmmTMB::glmmTMB(formula, d, family)
  wald(nlme::fixef(fit)$cond, vcov(fit)$cond)
}

analyse <- function(d) switch(model,
  normal = {
    fit <- lmerTest::lmer(y ~ spray + (1 | block), d)
    c(anova(fit)$`Pr(>F)` < 0.05, mean(coef(summary(fit))[-1, "Pr(>|t|)"] > 0.05))
  },
  binomial = mixed(lme4::glmer(cbind(y, trials - y) ~ spray + (1 | block / spray), d, binomial)),
  `quasi-binomial` = mixed(MASS::glmmPQL(cbind(y, trials - y) ~ spray, ~ 1 | block, quasibinomial, d, verbose = FALSE)),
  `beta-binomial` = tmb(cbind(y, trials - y) ~ spray + (1 | block), glmmTMB::betabinomial, d),
  poisson = mixed(lme4::glmer(y ~ spray + (1 | block / spray), d, poisson)),
  `negative-binomial` = tmb(y ~ spray + (1 | block), glmmTMB::nbinom2, d),
  gamma = tmb(y ~ spray + (1 | block), Gamma("log"), d),
  beta = tmb(y ~ spray + (1 | block), glmmTMB::beta_family, d),
  `gamma-frailty` = plain(coxph(Surv(time, event) ~ spray + frailty(cage), d)),
  `normal-frailty` = mixed(coxme::coxme(Surv(time, event) ~ spray + (1 | cage), d)),
  `marginal-cox` = plain(coxph(Surv(time, event) ~ spray, d, cluster = cage)),
  weibull = if (is.null(d$cage)) {
    plain(survreg(Surv(time, event) ~ spray + sex + strata(sex) + day, d))
  } else {
    d$lower <- ifelse(d$time > d$event, d$time - d$event, NA)
    d$upper <- ifelse(d$event == 1, d$time, NA)
    plain(survreg(Surv(lower, upper, type = "interval2") ~ spray, d, cluster = cage))
  },
  `weibull-fixed` = plain(survreg(Surv(time, event) ~ spray + sex + strata(sex), d)),
  quit()
)

attempt <- function(d) tryCatch(suppressMessages(suppressWarnings(analyse(d))), error = function(e) c(NA, NA))
found <- sapply(split(sets, sets$replicate), attempt)
rates <- round(100 * rowMeans(found, na.rm = TRUE), 1)
cat("rejects", rates[1], "covers", rates[2], "failed", sum(is.na(found[1, ])))
