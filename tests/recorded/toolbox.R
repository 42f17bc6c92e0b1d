# Records covariances, tests and margins for tests/r/test_toolbox_against_r.py. Run from the project's root.
suppressMessages({library(sandwich); library(lmtest); library(car); library(strucchange); library(estimatr); library(marginaleffects)})
options(warn = -1, useFancyQuotes = FALSE, width = 200)
auto <- read.csv("data/auto.csv"); grunfeld <- read.csv("data/grunfeld.csv"); hitters <- read.csv("data/hitters.csv")
auto$region <- factor(c("us", "eu", "jp")[auto$origin]); auto$late <- as.numeric(auto$year > 75); auto$heavy <- auto$weight > 3000
set.seed(1)
series <- data.frame(x = c(filter(rnorm(150), .7, "recursive")), z = cumsum(rnorm(150)), w = runif(150, .5, 2))
series$y <- with(series, 1 + x + z / 2 + c(filter(rnorm(150), .3, "recursive")))
tight <- list(epsilon = 1e-15, maxit = 200); rows <- c(1, 50, 200)

m <- lm(mpg ~ weight + year + region, auto); small <- lm(mpg ~ weight, auto); rival <- lm(mpg ~ log(weight) + horsepower, auto)
crossed <- lm(mpg ~ weight * region + poly(year, 2), auto); wm <- lm(mpg ~ weight + year, auto, weights = 1 / horsepower)
aliased <- lm(mpg ~ weight + region + I(origin == 1) + year, auto)
logit <- glm(I(mpg > 25) ~ weight * region + year, binomial, auto, control = tight)
gamma <- glm(mpg ~ weight + region, Gamma("log"), auto, control = tight); counts <- glm(HmRun ~ Hits + League, poisson, hitters, control = tight)
g <- lm(invest ~ value + capital, grunfeld); t <- lm(y ~ x + z, series); short <- lm(y ~ x + z, series[1:40, ])
# R's tests ignore or refuse weights, so a weighted fit's answers come from its scaled rows.
scaled <- with(series, data.frame(y = y, one = 1, x = x, z = z) * sqrt(w)); ts <- lm(y ~ 0 + one + x + z, scaled)
gs <- lm(invest ~ 0 + ., with(grunfeld, data.frame(invest, one = 1, value, capital) * sqrt(capital)))

h <- \(test) c(test$statistic, test$parameter, test$p.value)
row2 <- \(table, columns) unlist(table[2, columns])
robust <- \(fit) cbind(fit$std.error, fit$p.value, fit$conf.low)
margins <- \(table) cbind(table$estimate, table$std.error)
unit_root <- \(...) { u <- urca::ur.df(...); c(u@teststat[1], u@cval[1, ], u@teststat[-1]) }
wild <- function(null_value, signs, w = rep(1, 220)) {
  d <- grunfeld; d$w <- w; d$invest <- d$invest - null_value * d$capital; null <- lm(invest ~ value, d, weights = w)
  statistic <- \(s) { d$invest <- fitted(null) + s[match(d$firm, unique(d$firm))] * resid(null)
    fit <- lm(invest ~ capital + value, d, weights = w); coef(fit)[2] / sqrt(vcovCL(fit, d$firm)[2, 2]) }
  c(own <- statistic(rep(1, 11)), mean(abs(apply(signs, 2, statistic)) >= abs(own) * (1 - 1e-9)))
}
s <- summary(m); measures <- influence.measures(m); panel <- plm::plm(invest ~ value + capital, grunfeld, index = c("firm", "year"), model = "pooling")

cases <- list(
  hc4 = vcovHC(m, "HC4"), hc4_glm = vcovHC(logit, "HC4"), const = vcovHC(m, "const"), hc_aliased = vcovHC(aliased), sandwich = sandwich(gamma),
  hccm = hccm(m, "hc1"), opg = vcovOPG(logit), opg_gamma = vcovOPG(gamma, adjust = TRUE), estfun = estfun(wm)[rows, ],
  estfun_gamma = estfun(gamma)[rows, 1:2], bread = bread(wm), bread_gamma = bread(gamma), meat = meat(wm),
  cl_hc2 = vcovCL(g, ~ firm, "HC2"), cl_hc3 = vcovCL(g, ~ firm, "HC3"), cl_two = vcovCL(g, ~ firm + year, "HC2"), cl_rows = vcovCL(g),
  cl_unadjusted = vcovCL(g, ~ firm, "HC3", cadjust = FALSE), cl_weighted = vcovCL(gs, grunfeld$firm, "HC3"),
  cl_fixed = vcovCL(lm(invest ~ value + factor(year %/% 5), grunfeld), ~ firm + year, fix = TRUE),
  cr2 = robust(lm_robust(invest ~ value + capital, grunfeld, clusters = firm)),
  cr2_weighted = robust(lm_robust(invest ~ value + capital, grunfeld, clusters = firm, weights = capital)),
  cr2_unequal = robust(lm_robust(mpg ~ weight + region, auto, clusters = sub(" .*", "", name))),
  cr2_dummies = robust(lm_robust(invest ~ value + firm + factor(year), grunfeld, clusters = firm))[2, ],
  cr0 = robust(lm_robust(invest ~ value, grunfeld, clusters = firm, se_type = "CR0")),
  stata = robust(lm_robust(invest ~ value, grunfeld, clusters = firm, se_type = "stata")), lm_robust = robust(lm_robust(mpg ~ weight, auto)),
  nw = NeweyWest(t), nw_plain = NeweyWest(t, prewhite = FALSE), nw_two = NeweyWest(t, lag = 3, prewhite = 2, adjust = TRUE),
  nw_mean = NeweyWest(lm(y ~ 1, series)), nw_ordered = NeweyWest(t, order.by = series$w), nw_glm = NeweyWest(logit),
  nw_long = NeweyWest(t, lag = 90, prewhite = FALSE), hac = vcovHAC(t), hac_glm = vcovHAC(counts), kern = kernHAC(t),
  kernels = sapply(c("Truncated", "Bartlett", "Parzen", "Tukey-Hanning"), \(kernel) diag(kernHAC(t, kernel = kernel, prewhite = 0))),
  kern_nw = sapply(c("Parzen", "Quadratic Spectral"), \(kernel) diag(kernHAC(t, kernel = kernel, bw = bwNeweyWest))), kern_bw = kernHAC(t, bw = 2.5),
  dk = plm::vcovSCC(panel), dk_sss = plm::vcovSCC(panel, type = "sss", maxlag = 4), panel_nw = plm::vcovNW(panel, type = "HC1"), pl = vcovPL(g, ~ firm + year),

  coeftest = coeftest(m, vcovHC, type = "HC1")[, ], coeftest_matrix = coeftest(g, vcovCL(g, ~ firm))[, ], coeftest_glm = coeftest(gamma)[, ],
  coeftest_df = coeftest(m, df = Inf)[, ], coefci = coefci(m, 2:3, .9, vcovHC), confint = confint(m, "year", .9), confint_default = confint.default(logit),
  summary = c(s$r.squared, s$adj.r.squared, s$sigma, s$fstatistic, s$df), summary_table = summary(aliased)$coefficients, cov_unscaled = s$cov.unscaled,
  summary_glm = with(summary(gamma), c(deviance, null.deviance, dispersion, aic, df.residual, df.null)), summary_resid = summary(wm)$residuals[rows],
  numbers = c(AIC(m), AIC(m, k = 3), BIC(logit), logLik(wm), nobs(m), deviance(logit), df.residual(m), sigma(m)), criteria = AIC(m, small),
  vectors = cbind(fitted(m), resid(m), residuals(logit, "pear"), hatvalues(m), predict(logit, type = "resp"))[rows, ],
  predict = predict(m, auto[rows, ], interval = "conf"), model_matrix = model.matrix(m)[rows, ], update = coef(update(m, . ~ . - year)),
  influence = measures$infmat[rows, ], influential = which(apply(measures$is.inf, 1, any)),
  deletion = cbind(rstandard(wm), rstandard(wm, type = "pred"), rstudent(wm), dffits(wm), covratio(wm), cooks.distance(wm), dfbeta(wm), dfbetas(wm))[rows, ],
  deletion_glm = cbind(rstandard(logit), rstandard(logit, type = "pearson"), rstudent(logit), rstudent(gamma), cooks.distance(logit))[rows, ],
  dfbeta_glm = cbind(dfbeta(logit), dfbetas(logit), dffits(logit), covratio(logit))[rows, ],
  outliers = with(outlierTest(m), cbind(rstudent, p, bonf.p)),

  hypothesis = row2(linearHypothesis(m, matchCoefs(m, "region"), white.adjust = "hc1"), 3:4),
  hypothesis_matrix = row2(linearHypothesis(m, rbind(c(0, 0, 1, 0, 0), c(0, 0, 0, 1, -1)), c(.7, 1), vcov. = vcovHC), 3:4),
  delta = unlist(deltaMethod(m, "-year / (2 * weight) + exp(regionus)")),
  wald = row2(waldtest(small, m, vcov = vcovHC), 3:4), wald_null = row2(waldtest(m, test = "Chisq"), 3:4), wald_term = row2(waldtest(m, "region"), 3:4),
  wald_glm = row2(waldtest(logit, 3), 3:4), wald_three = waldtest(m, . ~ . - region, . ~ . - year)[-1, 3:4],
  lr = row2(lrtest(small, m), 4:5), lr_glm = row2(lrtest(logit, "year"), 4:5), vif = vif(m), vif_glm = vif(counts), vif_weighted = vif(wm),
  anova2 = Anova(crossed), anova3 = Anova(crossed, type = 3), anova_white = Anova(crossed, white.adjust = TRUE), anova_aliased = Anova(aliased),
  anova_lr = Anova(logit)[c(2, 1, 3)], anova_lr3 = Anova(logit, type = 3)[c(2, 1, 3)], anova_wald = Anova(logit, test.statistic = "Wald"),
  anova_gamma = Anova(gamma)[c(2, 1, 3)], anova_f = Anova(counts, test.statistic = "F")[-1],

  bp = h(bptest(m)), bp_plain = h(bptest(m, studentize = FALSE)), bp_white = h(bptest(m, ~ fitted(m) + I(fitted(m)^2))),
  bp_other = h(bptest(mpg ~ weight, ~ horsepower * region, data = auto)), ncv = with(ncvTest(wm), c(ChiSquare, Df, p)),
  bp_weighted = with(ncvTest(wm, ~ weight + year), c(ChiSquare, Df, p)),
  gq = h(gqtest(m, order.by = auto$horsepower)), gq_gap = h(gqtest(t, .4, .15, "two.sided")), gq_rows = h(gqtest(t, 70, 11, "less")), gq_weighted = h(gqtest(ts)),
  bg = h(bgtest(t)), bg_f = h(bgtest(t, 4, type = "F")), bg_fill = c(h(bgtest(t, 3, fill = NA)), h(bgtest(t, 3, type = "F", fill = NA))),
  bg_ordered = h(bgtest(t, order.by = series$w)), bg_weighted = h(bgtest(ts, 2)),
  dw = h(dwtest(t)), dw_exact = h(dwtest(short, iterations = 200)), dw_sides = c(h(dwtest(short, alternative = "two.sided", iterations = 200)), h(dwtest(t, alternative = "less"))),
  dw_tiny = h(dwtest(lm(z ~ x, series[1:30, ]), iterations = 200)), dw_weighted = h(dwtest(ts)),
  reset = h(resettest(m)), reset_regressor = h(resettest(m, 2, "regressor")), reset_princomp = h(resettest(t, 2, "princomp")),
  reset_robust = h(resettest(m, vcov = vcovHC))[c(1, 4)], reset_weighted = row2(anova(wm, update(wm, . ~ . + I(fitted(wm)^2) + I(fitted(wm)^3))), 5:6),
  rain = h(raintest(t)), rain_off = h(raintest(m, .37, ~ weight, .4, auto)), rain_row = h(raintest(t, .3, center = 60)), rain_weighted = h(raintest(ts)),
  harvey = h(harvtest(t)), harvey_ordered = h(harvtest(t, series$x)), harvey_weighted = h(harvtest(ts)),
  j = jtest(m, rival), j_robust = jtest(m, rival, vcov. = vcovHC), cox = coxtest(m, rival), encompassing = encomptest(m, rival, vcov. = sandwich)[3:4],
  dispersion = c(with(AER::dispersiontest(counts), c(statistic, p.value, estimate)), with(AER::dispersiontest(counts, 2, "two.sided"), c(statistic, p.value, estimate))),
  chow = h(sctest(y ~ x + z, data = series, type = "Chow", point = 60)), chow_half = h(sctest(y ~ 0 + one + x + z, data = scaled, type = "Chow")),
  fstats = c(Fstats(y ~ x + z, data = series)$Fstats), fstats_range = c(Fstats(y ~ x + z, 2, 31, series[1:41, ])$Fstats),
  fstats_odd = c(Fstats(y ~ x, data = series[1:47, ])$Fstats), fstats_robust = c(Fstats(y ~ x + z, 60, 70, series, vcov. = sandwich)$Fstats),
  sup_f = with(list(f = Fstats(y ~ x + z, data = series)), c(sctest(f)$statistic, f$breakpoint)),
  cusum = c(h(sctest(y ~ x + z, data = series)), h(sctest(y ~ x + z, data = series, type = "OLS-CUSUM")), h(sctest(y ~ x, data = series))),
  box = c(h(Box.test(series$x)), h(Box.test(resid(t), 8, "Ljung", 2))),
  ur = c(unit_root(series$z), unit_root(series$z[1:50], "drift", 0), unit_root(series$y, "trend", 3)),
  ur_chosen = c(unit_root(series$y, "drift", 8, "AIC"), unit_root(series$y, "trend", 8, "BIC")),
  adf = c(h(tseries::adf.test(series$z)), h(tseries::adf.test(series$y[1:40], "explosive", 1))),
  adf_table = sapply(c(20, 35, 70, 150), \(n) sapply(0:5, \(k) tseries::adf.test(series$z[1:n] + (1:n)^2 / 200, k = k)$p.value)),

  wild = wild(.1, t(expand.grid(rep(list(c(1, -1)), 11)))),
  wild_drawn = { set.seed(7); wild(0, replicate(199, sample(c(-1, 1), 11, TRUE)), sqrt(grunfeld$capital)) }
)
# marginaleffects relearns poly() on the shifted data, so its models have the powers written out.
curved <- glm(I(mpg > 25) ~ log(weight) * region + year + I(year^2) + late + heavy, binomial("probit"), auto, control = tight)
levels <- lm(mpg ~ factor(cylinders) + horsepower:weight + sqrt(displacement), auto)
exposed <- glm(HmRun ~ Hits + League + offset(log(AtBat)), poisson, hitters, control = tight)
options(marginaleffects_numDeriv = list(method = "Richardson"))
near <- list(
  slopes = margins(avg_slopes(curved)), slopes_lm = margins(avg_slopes(levels, vcov = "HC1")), slopes_offset = margins(avg_slopes(exposed)),
  slopes_by = margins(avg_slopes(curved, variables = "weight", by = "region")), slopes_weighted = margins(avg_slopes(update(wm, . ~ .^2), wts = 1 / auto$horsepower)),
  slopes_new = margins(avg_slopes(curved, variables = c("region", "year"), newdata = auto[rows, ])),
  predictions = margins(avg_predictions(curved, by = c("region", "late"), type = "response")), predictions_all = margins(avg_predictions(gamma, type = "response")),
  predictions_set = margins(avg_predictions(curved, variables = list(weight = c(2000, 2500)), type = "response")),
  predictions_five = margins(avg_predictions(m, variables = "weight"))
)
# The p-value of sup-F, for each number of coefficients, trimming and statistic.
sup_f <- expand.grid(k = c(1, 3, 10), trim = c(.05, .15, .3), p = c(.001, .01, .05, .3))
sup_f$statistic <- qchisq(sup_f$p / 5, sup_f$k, lower.tail = FALSE)
sup_f$p <- mapply(\(k, trim, statistic) { f <- Fstats(V1 ~ 0 + ., trim, data = as.data.frame(matrix(rnorm(300 * (k + 1)), 300)))
  f$Fstats[] <- statistic; sctest(f)$p.value }, sup_f$k, sup_f$trim, sup_f$statistic)

l <- glm(I(mpg > 25) ~ year, binomial, auto, control = tight); a <- update(m, . ~ . - weight)
se <- list(sqrt(diag(vcovHC(a))), NULL)
table <- capture.output(stargazer::stargazer(a, l, type = "text", se = se, keep.stat = c("n", "rsq", "adj.rsq")))

flat <- \(x) I(c(t(unname(as.matrix(x)))))
jsonlite::write_json(list(
  series = as.list(series), cases = lapply(cases, flat), margins = lapply(near, flat), sup_f = sup_f,
  contrasts = with(avg_slopes(curved), paste(term, contrast)), coeftest = capture.output(coeftest(m, vcovHC)), table = table
), "tests/recorded/toolbox.json", auto_unbox = TRUE, digits = I(13), na = "null")
