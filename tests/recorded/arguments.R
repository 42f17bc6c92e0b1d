# What R gives under the arguments that textbook scripts use. Run from the project's root.
suppressMessages({
  library(AER); library(plm); library(estimatr); library(marginaleffects); library(quantreg); library(pscl)
  library(broom); library(leaps); library(glmnet); library(fixest)
})
options(marginaleffects_safe = FALSE)
out <- list()
keep <- function(name, ...) out[[name]] <<- as.numeric(unlist(lapply(list(...), \(x) c(as.matrix(x)))))

auto <- read.csv("data/auto.csv")
auto$o <- factor(auto$origin)
auto$w <- 1 + seq_len(392) %% 3
auto$twin <- 2 * auto$weight
auto$shuffled <- (seq_len(392) * 37) %% 397
gaps <- auto[1:60, ]
gaps$mpg[c(2, 30)] <- NA
gaps$acceleration[5] <- NA
panel <- read.csv("data/grunfeld.csv")
panel$z <- sqrt(panel$value) + seq_len(220) %% 7
panel$z2 <- log(panel$value) + seq_len(220) %% 3
panel$w <- 1 + seq_len(220) %% 4
# Every firm keeps its first year. Without that, plm's two-way effects are wrong, and so is its nerlove.
panels <- list(balanced = panel, ragged = panel[-c(3, 50:57, 100, 102), ])
index <- c("firm", "year")
visits <- read.csv("data/visits.csv")

# Missing values.
m <- lm(mpg ~ weight, gaps, subset = acceleration > 9, weights = w, na.action = na.exclude)
keep("exclude lm", resid(m), fitted(m), predict(m), hatvalues(m), rstandard(m), rstudent(m), cooks.distance(m),
     dffits(m), dfbeta(m), weighted.residuals(m), predict(m, interval = "confidence"))
m <- glm(cylinders ~ mpg, poisson, gaps, na.action = na.exclude, control = glm.control(1e-12, 50))
keep("exclude glm", resid(m), fitted(m), predict(m), predict(m, type = "response", se.fit = TRUE)$se.fit)
keep("exclude augment", augment(lm(mpg ~ weight, gaps, na.action = na.exclude), data = gaps)[c(".fitted", ".resid")])

# broom, summary and vcov.
linear <- lm(mpg ~ weight * o + year, auto)
logit <- glm(I(mpg > 25) ~ weight * o + year, binomial, auto, epsilon = 1e-12)
keep("exponentiate", tidy(logit, exponentiate = TRUE)[2:5], tidy(linear, TRUE, 0.9, TRUE)[c(2, 6, 7)])
keep("augment", augment(linear, se_fit = TRUE, interval = "confidence")[1:5, c(".fitted", ".lower", ".upper", ".se.fit")],
     augment(linear, newdata = auto[1:3, ], interval = "prediction", conf.level = 0.9)[c(".lower", ".upper", ".resid")],
     augment(logit, type.predict = "response", se_fit = TRUE)[1:5, c(".fitted", ".se.fit")])
gamma <- glm(mpg ~ weight + year, Gamma("log"), auto, epsilon = 1e-14)
keep("dispersion", summary(gamma, dispersion = 1)$coefficients, summary(logit, dispersion = 2.5)$coefficients)
keep("correlation", summary(gamma, correlation = TRUE)$correlation, summary(linear, correlation = TRUE)$correlation)
aliased <- lm(mpg ~ weight + twin + year + o, auto)
keep("complete", vcov(aliased, complete = FALSE))

# car and sandwich.
keep("singular hypothesis", linearHypothesis(aliased, "year = 0.7", singular.ok = TRUE)$F[2],
     linearHypothesis(aliased, c(0, 0, 0, 1, -1), singular.ok = TRUE)$F[2])
empty <- lm(mpg ~ factor(cylinders) * o + year, auto)
keep("singular Anova", Anova(empty, type = 3, singular.ok = TRUE)[c("factor(cylinders)", "year", "factor(cylinders):o"), 1:3])
keep("vif", vif(lm(mpg ~ weight * o + year + horsepower * o + acceleration, auto), type = "predictor")[1:3],
     vif(lm(mpg ~ weight * year + horsepower, auto), type = "predictor")[1:3])
plain <- lm(mpg ~ weight + year, auto)
other <- data.frame(when = auto$shuffled)
keep("data", NeweyWest(plain, 3, order.by = ~ when, data = other), kernHAC(plain, order.by = ~ when, data = other))
for (type in c("HC0", "HC1")) keep(paste("multi0", type), vcovCL(plain, ~ year + cylinders, type, multi0 = TRUE),
  meatCL(plain, ~ year + cylinders, type, multi0 = TRUE), meatCL(gamma, ~ year, type, cadjust = FALSE))
keep("coeftable", coeftable(feols(mpg ~ weight + year + o, auto), keep = "e|o", drop = "Int", order = c("o3", "year"))[, 1:2])

# Instruments.
staged <- ivreg(invest ~ value + capital, ~ z + z2 + capital, data = panel)
keep("df", summary(staged, vcov = sandwich, df = Inf)$coefficients, summary(staged, df = Inf)$coefficients)
for (part in c("regressors", "instruments", "projected")) keep(part, model.matrix(staged, component = part)[1:4, ])
small <- ivreg(invest ~ value | z + z2, data = panel)
for (test in c("F", "Chisq")) keep(paste("anova", test), anova(small, staged, vcov = sandwich, test = test)[2, ])
for (type in c("classical", "HC0", "HC1", "HC2", "HC3", "CR0", "stata", "CR2")) for (weighted in c(FALSE, TRUE))
  for (absorbed in c(FALSE, TRUE)) {
    if (type == "CR2" && weighted && absorbed) next  # estimatr has no such case.
    call <- list(invest ~ value + capital | z + z2 + capital, panels$ragged, se_type = type)
    if (type %in% c("CR0", "stata", "CR2")) call$clusters <- quote(firm)
    if (weighted) call$weights <- quote(w)
    if (absorbed) call$fixed_effects <- ~ year
    m <- do.call(iv_robust, call)
    keep(paste("iv_robust", type, weighted, absorbed), m$coefficients, m$std.error, m$p.value)
  }

# Panels.
for (shape in names(panels)) {
  for (effect in c("individual", "time", "twoways")) for (method in c("walhus", "amemiya", "nerlove")) {
    m <- plm(invest ~ value + capital, panels[[shape]], index = index, model = "random", effect = effect, random.method = method)
    keep(paste(method, effect, shape), ercomp(m)$sigma2, coef(m))
  }
  for (method in c("swar", "walhus", "amemiya", "nerlove")) {
    if (method %in% c("swar", "amemiya") && shape == "ragged") next  # plm stops with an error.
    m <- plm(invest ~ value + Between(value) + capital, panels[[shape]], index = index, model = "random", random.method = method)
    keep(paste("Mundlak", method, shape), ercomp(m)$sigma2, coef(m), sqrt(diag(vcov(m))))
  }
  for (method in c("swar", "walhus", "amemiya", "nerlove")) for (way in c("bvk", "baltagi")) {
    m <- plm(invest ~ value + capital | z + z2 + capital, panels[[shape]], index = index, model = "random",
             random.method = method, inst.method = way)
    keep(paste("instruments", method, way, shape), ercomp(m)$sigma2, coef(m), sqrt(diag(vcov(m))))
    # Under baltagi, plm's vcovHC gives standard errors that are about 50 times too small.
    if (way == "bvk") keep(paste("sandwich", method, shape), vcovHC(m))
  }
  keep(paste("Within", shape), coef(plm(invest ~ Within(log(value)) + Between(value, "time") + Within(capital, effect = "time"),
                                        panels[[shape]], index = index, model = "pooling")))
}

# Quantiles.
fits <- lapply(c(0.23, 0.51, 0.77), \(tau) rq(mpg ~ weight + acceleration, tau, auto))
keep("equal slopes", anova(fits[[1]], fits[[3]])$table, do.call(anova, fits)$table, do.call(anova, c(fits, joint = FALSE))$table)

# Hurdles.
for (dist in c("poisson", "negbin")) {
  m <- hurdle(mdvis ~ lncoins | lncoins + disea + idp, visits, dist = dist, zero.dist = "negbin", reltol = 1e-16)
  keep(paste("hurdle", dist), coef(m), sqrt(diag(vcov(m))), m$theta["zero"], AIC(m), fitted(m)[c(1, 50, 900)],
       predict(m, type = "zero")[c(1, 50, 900)], predict(m, type = "prob")[50, 1:3], resid(m)[c(1, 50, 900)])
}

# Margins. R's default forward differences lose the fourth digit of a standard error.
avg_slopes <- \(...) marginaleffects::avg_slopes(..., numderiv = "richardson")
avg_comparisons <- \(...) marginaleffects::avg_comparisons(..., numderiv = "richardson")
margins <- function(name, table) keep(name, as.data.frame(table)[intersect(c("estimate", "std.error", "conf.low"), names(table))])
for (slope in c("eyex", "eydx", "dyex")) {
  margins(paste(slope, "lm"), avg_slopes(linear, slope = slope))
  margins(paste(slope, "logit"), avg_slopes(logit, variables = "year", by = "o", slope = slope))
}
for (text in c("b1 = b2", "b3 / b1 = 1", "exp(b1 / 10) + 2 * b2 = b3")) margins(text, avg_predictions(linear, by = "o", hypothesis = text))
for (text in c("~ pairwise", "~ revpairwise", "~ reference", "~ revreference", "~ sequential", "~ meandev", "~ meanotherdev", "ratio ~ sequential"))
  margins(text, avg_predictions(linear, by = "o", hypothesis = as.formula(text)))
margins("weights", avg_predictions(linear, by = "o", hypothesis = cbind(c(1, -1, 0), c(0.5, 0.5, -1))))
margins("by name", avg_slopes(linear, variables = c("weight", "year"), hypothesis = "100 * weight = -year"))
crossed <- lm(mpg ~ (weight + year) * o, auto)
margins("within terms", avg_slopes(crossed, variables = c("weight", "year"), by = "o", hypothesis = ~ reference | term))
margins("order of variables", avg_slopes(crossed, variables = c("year", "weight"), hypothesis = "b1 = b2"))
margins("order of contrasts", avg_comparisons(crossed, variables = "o", by = "w", hypothesis = ~ sequential))
auto$region <- factor(c("us", "eu", "asia")[auto$origin], c("us", "eu", "asia"))
named <- lm(mpg ~ weight * region + year, auto)
margins("order of names", avg_slopes(named, hypothesis = c(1, 2, 300, 4)))
margins("order of values", avg_predictions(named, variables = list(year = c(80, 70), region = c("eu", "us")), hypothesis = 1:4))
margins("order of groups", avg_predictions(named, variables = list(year = c(80, 70)), by = c("region", "year"), hypothesis = 1:6))
keep("null", avg_slopes(linear, variables = "year", hypothesis = 0.7, df = 12)[c("statistic", "p.value", "conf.low")])
margins("transform", avg_comparisons(logit, variables = "o", comparison = "lnratioavg", transform = exp))
margins("link", avg_slopes(logit, variables = "year", type = "link"))

# Searches.
hitters <- na.omit(read.csv("data/hitters.csv", stringsAsFactors = TRUE))
ranked <- regsubsets(Salary ~ AtBat + Hits + HmRun + Runs + RBI + Walks + Years + CRBI + PutOuts, hitters, nbest = 4, nvmax = 9)
keep("nbest", summary(ranked)$which, summary(ranked)$rss, summary(ranked)$cp, coef(ranked, 11))
x <- model.matrix(mpg ~ weight + year + horsepower + acceleration + displacement, auto)[, -1]
keep("exclude", coef(glmnet(x, auto$mpg, exclude = c(1, 4), penalty.factor = c(3, 1, 2, 1, 1), lambda = c(1, 0.1), thresh = 1e-18)))
for (family in c("gaussian", "poisson")) keep(paste("keep", family), cv.glmnet(
  x, auto$cylinders, family = family, exclude = 2, foldid = auto$w, lambda = c(0.5, 0.1, 0.01), keep = TRUE, thresh = 1e-18)$fit.preval[1:6, ])

jsonlite::write_json(out, "tests/recorded/arguments.json", digits = I(10), na = "null")
