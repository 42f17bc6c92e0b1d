# Records what MASS, pscl, AER, nnet and quantreg give, for tests/models/outcomes/test_outcomes_against_r.py. Run it from the project's root.
suppressMessages({library(MASS); library(pscl); library(AER); library(nnet); library(quantreg); library(marginaleffects)})

visits <- read.csv("data/visits.csv")[seq(1, 20190, 23), ]
visits <- transform(visits, w = 1 + seq_along(mdvis) %% 3, town = seq_along(mdvis) %% 20, years = 1 + seq_along(mdvis) %% 4 / 4)
wage <- read.csv("data/wage.csv", stringsAsFactors = TRUE)[1:600, ]
wage <- transform(wage, w = 1 + seq_along(age) %% 3, town = seq_along(age) %% 20)
auto <- read.csv("data/auto.csv")
errors <- function(v) sqrt(diag(v))
printed <- function(m, ...) list(fit = capture.output(print(m)), summary = capture.output(print(summary(m, ...))))
slopes <- function(m, ...) avg_slopes(m, ...)[c("term", "estimate", "std.error")]

# `sandwiched` is false where R's scores leave out a parameter or the weights, or do not exist.
whole <- function(m, data, sandwiched = TRUE, ...) list(
  names = I(rownames(vcov(m))), coef = I(c(t(coef(m)))), se = I(errors(vcov(m))), log_lik = c(logLik(m)), aic = AIC(m),
  robust = if (sandwiched) I(errors(sandwich(m))), clustered = if (sandwiched) I(errors(vcovCL(m, data$town))), ...)

negbin <- function(m) whole(m, visits, theta = m$theta, se_theta = m$SE.theta, deviance = c(m$deviance, m$null.deviance),
                            residuals = head(resid(m)), predicted = list(link = predict(m, head(visits))))
zeros <- function(m) whole(m, visits, m$dist[[1]] != "negbin", theta = m$theta[[1]], residuals = head(resid(m)), predicted = c(
  sapply(c("response", "count", "zero"), \(type) predict(m, head(visits), type = type), simplify = FALSE),
  list(prob = predict(m, head(visits), type = "prob"))))
# Given new data, R's predictions for tobit and polr leave out the offset, so these are the fitted values.
censored <- function(m) whole(m, visits, is.null(m$weights), sigma = m$scale, residuals = head(resid(m)),
                              predicted = list(response = head(fitted(m))))
classes <- function(m, ...) whole(m, wage, ..., zeta = m$zeta, class = head(predict(m), 20), predicted = list(probs = drop(head(fitted(m)))))
quantile <- function(m) list(
  names = names(coef(m)), coef = coef(m), se = coef(summary(m, se = "nid"))[, 2], p = coef(summary(m, se = "nid"))[, 4],
  ker = coef(summary(m, se = "ker"))[, 2], log_lik = c(logLik(m)), aic = c(AIC(m)), rho = m$rho,
  interval = predict(m, head(auto), interval = "confidence", se = "nid"))

tight <- glm.control(1e-13, 200)
nb <- glm.nb(mdvis ~ lncoins + disea + idp, visits, control = tight)
known <- glm(mdvis ~ lncoins + disea + idp, negative.binomial(1.5), visits, control = tight)
zip <- zeroinfl(mdvis ~ lncoins + disea | idp + disea, visits, reltol = 1e-16)
hnb <- hurdle(mdvis ~ lncoins + disea | idp + disea, visits, dist = "negbin", reltol = 1e-16)
tob <- tobit(mdvis ~ lncoins + disea, data = visits)
ordered <- function(method, ...) polr(education ~ logwage + jobclass, wage, method = method, Hess = TRUE, control = list(reltol = 1e-16, maxit = 2000))
ord <- polr(education ~ logwage + jobclass, wage, Hess = TRUE, control = list(reltol = 1e-16))
many <- multinom(education ~ logwage + jobclass, wage, reltol = 1e-16, maxit = 2000, trace = FALSE, Hess = TRUE)
q9 <- rq(mpg ~ log(weight) + acceleration, 0.9, auto)

jsonlite::write_json(list(
  fits = list(
    nb = negbin(nb), known = negbin(known),
    nb_weighted = negbin(glm.nb(mdvis ~ lncoins + offset(log(years)), visits, weights = w, control = tight)),
    nb_sqrt = negbin(glm.nb(mdvis ~ lncoins + disea, visits, link = sqrt, control = tight)),
    zip = zeros(zip), hnb = zeros(hnb),
    zinb = zeros(zeroinfl(mdvis ~ disea | lncoins, visits, dist = "negbin", reltol = 1e-16)),
    zip_weighted = zeros(zeroinfl(mdvis ~ lncoins + offset(log(years)), visits, weights = w, link = "probit", reltol = 1e-16)),
    hurdle_offset = zeros(hurdle(mdvis ~ lncoins, visits, offset = log(years), link = "cloglog", reltol = 1e-16)),
    hurdle_geometric = zeros(hurdle(mdvis ~ lncoins | 1, visits, dist = "geometric", zero.dist = "poisson", weights = w, reltol = 1e-16)),
    hurdle_cauchit = zeros(hurdle(mdvis ~ 1 | lncoins, visits, link = "cauchit", reltol = 1e-16)),
    tob = censored(tob), tobit_both = censored(tobit(mdvis ~ lncoins + disea, 1, 6, data = visits, weights = w)),
    tobit_logistic = censored(tobit(mdvis ~ lncoins + offset(years), -Inf, 4, "logistic", data = visits)),
    ord = classes(ord), probit = classes(ordered("probit")), loglog = classes(ordered("loglog"), FALSE),
    cloglog = classes(ordered("cloglog"), FALSE),
    polr_weighted = classes(polr(education ~ jobclass + offset(logwage), wage, weights = w, Hess = TRUE, control = list(reltol = 1e-16)), FALSE),
    many = classes(many, FALSE),
    two = classes(multinom(jobclass ~ logwage, wage, weights = w, reltol = 1e-16, trace = FALSE), FALSE)
  ),
  quantiles = list(q9 = quantile(q9), weighted = quantile(rq(mpg ~ log(weight) + acceleration, 0.3, auto, weights = cylinders))),
  printed = list(nb = printed(nb), known = printed(known), zip = printed(zip), hnb = printed(hnb), tob = printed(tob),
                 ord = printed(ord), many = printed(many), q9 = printed(q9, se = "nid"),
                 taus = printed(rq(mpg ~ log(weight) + acceleration, c(0.25, 0.9), auto), se = "nid")),
  slopes = list(nb = slopes(nb), zip = slopes(zip), hnb = slopes(hnb), tob = slopes(tob), ord = slopes(ord), many = slopes(many)),
  profile = list(nb = confint(nb), ord = confint(ord)),
  anova = list(nb = suppressWarnings(anova(nb))$Deviance, pair = anova(update(nb, . ~ . - idp), nb)[2, "LR stat."],
               terms = car::Anova(nb)[[1]], ord = car::Anova(ord)[[1]], many = car::Anova(many)[[1]]),
  lrtest = sapply(list(zip = zip, tob = tob, ord = ord, many = many), \(m) unlist(lrtest(m, if (inherits(m, "zeroinfl")) zeroinfl(mdvis ~ 1 | 1, visits) else update(m, . ~ 1))[2, 3:4]), simplify = FALSE),
  boot = {set.seed(1); boot::boot(visits, \(d, i) coef(glm.nb(formula(nb), d[i, ], control = tight)), 10)$t}
), "tests/recorded/outcomes.json", digits = 10, auto_unbox = TRUE, null = "null", na = "null")
