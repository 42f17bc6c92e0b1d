# Records survreg, tobit with a limit for each row, and Heckman's model, for tests/models/censored/. Run it from the project's root.
# Heckman's model is worked out here from glm, lm and maxLik, by the formulas of Heckman (1979) and Greene (1981).
suppressMessages({library(survival); library(AER); library(maxLik)})

d <- read.csv("data/wage.csv", stringsAsFactors = TRUE)[1:500, ]
i <- seq_len(nrow(d))
d <- transform(d, w = 1 + i %% 3, town = i %% 20, cap = 110 + 15 * (i %% 5), o = (i %% 4) / 20)
d <- transform(d, time = pmin(wage, cap), ended = wage < cap, low = ifelse(wage < 60, NA, 20 * floor(wage / 20)),
               high = ifelse(wage > 160, NA, 20 * floor(wage / 20) + 20), code = i %% 4)
errors <- function(m) I(sqrt(diag(vcov(m))))

calls <- c(
  sprintf("survreg(Surv(time, ended) ~ age + jobclass, d, dist = '%s')",
          c("weibull", "exponential", "rayleigh", "lognormal", "loglogistic", "gaussian", "logistic", "extreme")),
  sprintf("survreg(Surv(low, high, type = 'interval2') ~ age + health, d, dist = '%s')", c("weibull", "lognormal", "logistic")),
  "survreg(Surv(pmax(wage, 80), wage > 80, type = 'left') ~ poly(age, 2), d)",
  "survreg(Surv(wage, wage + 30, code, type = 'interval') ~ age, d, dist = 'loglogistic')",
  "survreg(Surv(time, ended + 1) ~ age * jobclass, d, weights = w, subset = age > 25)",
  "survreg(Surv(time, as.numeric(ended)) ~ age + offset(o), d, scale = 0.4)",
  "survreg(Surv(wage) ~ 1, d)",
  "survreg(Surv(time, ended) ~ age + jobclass, d, robust = TRUE)",
  "survreg(Surv(time, ended) ~ age + jobclass, d, dist = 'lognormal', weights = w, cluster = town)")
durations <- lapply(calls, function(call) {
  m <- eval(str2lang(call))
  quantiles <- predict(m, type = "quantile", p = c(0.25, 0.5), se.fit = TRUE)
  first <- function(values) unname(head(values, 12))
  list(coef = I(coef(m)), se = errors(m), scale = m$scale, loglik = m$loglik, aic = AIC(m), response = first(predict(m)),
       response_se = first(predict(m, se.fit = TRUE)$se.fit), quantile = first(quantiles$fit), quantile_se = first(quantiles$se.fit),
       residuals = sapply(c("response", "deviance", "working"), \(type) first(resid(m, type)), simplify = FALSE),
       print = capture.output(print(m)), summary = capture.output(print(summary(m))))
})
names(durations) <- calls

limited <- tobit(time ~ age + jobclass, left = 60, right = d$cap, data = d)

heckman <- function(selection, outcome) {
  probit <- glm(selection, binomial("probit"), d, control = list(epsilon = 1e-14))
  s <- probit$y == 1; Z <- model.matrix(probit); index <- predict(probit)
  signed <- ifelse(s, index, -index); ratio <- dnorm(signed) / pnorm(signed); shrinkage <- ratio * (ratio + signed)
  V <- solve(crossprod(Z, Z * shrinkage))
  X <- model.matrix(outcome, d[s, ]); y <- model.response(model.frame(outcome, d[s, ]))
  W <- cbind(X, ratio[s]); second <- lm(y ~ W - 1); b <- coef(second)[[ncol(W)]]
  sigma <- sqrt(mean(resid(second)^2) + b^2 * mean(shrinkage[s])); rho <- b / sigma
  F <- crossprod(W, Z[s, ] * shrinkage[s]); bread <- solve(crossprod(W))
  corrected <- sigma^2 * bread %*% (crossprod(W, W * (1 - rho^2 * shrinkage[s])) + rho^2 * F %*% V %*% t(F)) %*% bread
  rows <- function(p) {
    index <- drop(Z %*% p[seq_len(ncol(Z))]); sigma <- p[length(p) - 1]; rho <- p[length(p)]
    if (sigma <= 0 || abs(rho) >= 1) return(rep(NA, length(s)))
    u <- drop(y - X %*% p[ncol(Z) + seq_len(ncol(X))]) / sigma
    value <- pnorm(-index, log.p = TRUE)
    value[s] <- dnorm(u, log = TRUE) - log(sigma) + pnorm((index[s] + rho * u) / sqrt(1 - rho^2), log.p = TRUE)
    value
  }
  start <- unname(c(coef(probit), head(coef(second), -1), sigma, max(min(rho, 0.9), -0.9)))
  best <- coef(maxLik(rows, start = start, method = "BHHH", control = list(tol = 0, reltol = 0, gradtol = 1e-7, iterlim = 2000)))
  fine <- list(d = 0.01)
  ml <- solve(-numDeriv::hessian(\(p) sum(rows(p)), best, method.args = fine))
  list(two = unname(c(coef(probit), coef(second), sigma, rho)), two_se = unname(sqrt(c(diag(V), diag(corrected)))),
       r2 = summary(lm(y ~ W))$r.squared, ml = best, ml_se = sqrt(diag(ml)), log_lik = sum(rows(best)),
       ml_robust = sqrt(diag(ml %*% crossprod(numDeriv::jacobian(rows, best)) %*% ml)))
}
pairs <- list(c("health_ins == '1. Yes' ~ age + education + jobclass", "logwage ~ age + health"),
              c("jobclass ~ education + log(age)", "logwage ~ age + I(age^2 / 100)"))
selected <- lapply(pairs, \(pair) c(list(formulas = pair), heckman(as.formula(pair[1]), as.formula(pair[2]))))

jsonlite::write_json(list(durations = durations, limited = list(coef = coef(limited), se = errors(limited), log_lik = c(logLik(limited))),
                          selected = selected), "tests/recorded/censored.json", digits = 12, auto_unbox = TRUE)
