# Records what fixest, plm and AER give, for tests/models/transformed/test_panels_against_r.py. Run it from the project's root.
suppressMessages({library(fixest); library(plm); library(AER)})
setFixest_notes(FALSE)

whole <- read.csv("data/grunfeld.csv")
whole <- transform(whole, w = 1 + seq_len(220) %% 3, z = sqrt(value) + seq_len(220) %% 7, z2 = capital^0.3 + seq_len(220) %% 5,
                   sector = match(firm, unique(firm)) %% 4, count = floor(invest / 20), age = year - 1940)
# Unbalanced, but with no gap inside a firm's years, which plm's first differences would bridge.
ragged <- subset(whole, year - 1935 >= match(firm, unique(firm)) %% 5)
errors <- function(v) sqrt(diag(v))

absorbed <- function(fit, formula, ...) {
  m <- fit(as.formula(formula), ragged, fixef.tol = 1e-11, ...)
  list(names = I(names(coef(m))), coef = I(coef(m)), nobs = nobs(m), iid = I(se(m)), hetero = I(se(m, vcov = "hetero")),
       firm = I(se(m, cluster = ~firm)), p = I(pvalue(m, cluster = ~firm)), sector = I(se(m, cluster = ~sector)),
       two = I(suppressWarnings(se(m, cluster = ~firm + year))), r2 = as.list(r2(m)), log_lik = as.numeric(logLik(m)),
       fitted = I(head(fitted(m))), fixef = if (length(m$fixef_vars)) lapply(fixef(m, fixef.tol = 1e-11), as.list))
}
linear <- c("invest ~ value + capital", "invest ~ value + capital | firm", "invest ~ value + value^2 | firm + year",
            "log(invest) ~ log(value) + factor(w) | sector^year", "invest ~ i(year, I(sector < 2), ref = 1940) | firm + year",
            "invest ~ w | value ~ z + z2", "invest ~ w | firm + year | value + capital ~ z + z2 + I(z^2)")
counts <- c("count ~ log(value)", "count ~ log(value) + log(capital) | firm + year", "invest ~ log(value) | firm")

panel <- function(data, model, effect, formula = "invest ~ value + capital") {
  m <- plm(as.formula(formula), data, index = c("firm", "year"), model = model, effect = effect)
  s <- summary(m)
  sandwiched <- model != "between" && !(model == "random" && effect == "twoways" && !is.pbalanced(m))
  list(data = deparse(substitute(data)), model = model, effect = effect, formula = formula, names = I(names(coef(m))),
       coef = I(coef(m)), se = I(errors(vcov(m))), p = I(coef(s)[, 4]), r2 = s$r.squared, nobs = nobs(m),
       squares = sum(resid(m)^2), fitted = sum(fitted(m)^2), variances = if (model == "random") I(ercomp(m)$sigma2),
       sss = if (sandwiched) I(errors(vcovHC(m, type = "sss"))), hc1 = if (sandwiched) I(errors(vcovHC(m, type = "HC1"))),
       hc3 = if (sandwiched) I(errors(vcovHC(m, type = "HC3"))), white = if (sandwiched) I(errors(vcovHC(m, "white1"))),
       time = if (sandwiched) I(errors(vcovHC(m, cluster = "time"))), scc = if (sandwiched) I(errors(vcovSCC(m))))
}
kinds <- rbind(expand.grid(c("within", "random"), c("individual", "time", "twoways"), stringsAsFactors = FALSE),
               c("between", "individual"), c("between", "time"), c("fd", "individual"), c("pooling", "individual"))
# With these shocks, the variance of the time effects is above zero.
whole$shocked <- whole$invest + 90 * sin(whole$year^2); ragged$shocked <- ragged$invest + 90 * sin(ragged$year^2)
panels <- c(
  Map(\(model, effect) panel(whole, model, effect), kinds[[1]], kinds[[2]], USE.NAMES = FALSE),
  Map(\(model, effect) panel(ragged, model, effect), kinds[[1]], kinds[[2]], USE.NAMES = FALSE),
  list(panel(whole, "random", "twoways", "shocked ~ value + capital"), panel(ragged, "random", "twoways", "shocked ~ value + capital"),
       panel(ragged, "random", "time", "shocked ~ value + capital"), panel(ragged, "random", "individual", "invest ~ value + sector"),
       panel(whole, "random", "individual", "invest ~ value + age"), panel(ragged, "fd", "individual", "invest ~ value - 1"),
       panel(ragged, "pooling", "individual", "invest ~ value - 1"), panel(ragged, "within", "individual", "invest ~ lag(value) + diff(capital)"),
       panel(ragged, "within", "individual", "invest ~ value + year"), panel(ragged, "pooling", "individual", "invest ~ value + as.numeric(year)"),
       panel(ragged, "within", "individual", "invest ~ value + w | z + z2 + w"), panel(ragged, "fd", "individual", "invest ~ value + w | z + z2 + w")))

fit <- \(...) plm(invest ~ value + capital, ragged, index = c("firm", "year"), ...)
test <- \(t) I(unname(c(t$statistic, t$parameter, t$p.value)))
multipliers <- subset(expand.grid(effect = c("individual", "time", "twoways"), type = c("honda", "bp", "kw", "ghm"), stringsAsFactors = FALSE),
                      type != "ghm" | effect == "twoways")

staged <- function(formula, weighted = FALSE) {
  m <- if (weighted) ivreg(as.formula(formula), data = ragged, weights = w) else ivreg(as.formula(formula), data = ragged)
  s <- summary(m, diagnostics = TRUE)
  list(formula = formula, weighted = weighted, names = I(names(coef(m))), coef = I(coef(m)), se = I(errors(vcov(m))),
       hc3 = I(errors(vcovHC(m))), firm = I(errors(vcovCL(m, ragged$firm))), r2 = c(s$r.squared, s$adj.r.squared), wald = s$waldtest[1],
       labels = rownames(s$diagnostics), tests = unname(s$diagnostics),
       robust = unname(summary(m, diagnostics = TRUE, vcov. = \(one) vcovHC(one, type = "HC1"))$diagnostics),
       predict = I(predict(m, head(whole))))
}

jsonlite::write_json(list(
  feols = sapply(linear, \(f) absorbed(feols, f), simplify = FALSE),
  weighted = sapply(linear[c(3, 7)], \(f) absorbed(feols, f, weights = ~w, offset = ~z2), simplify = FALSE),
  fepois = sapply(counts, \(f) absorbed(fepois, f, glm.tol = 1e-12, weights = ~w, offset = ~log(z)), simplify = FALSE),
  estimatr = sapply(c("stata", "CR2", "CR0"), \(type) unname(estimatr::lm_robust(
    invest ~ value, ragged, fixed_effects = ~ firm + year, clusters = firm, se_type = type)$std.error), simplify = FALSE),
  plm = panels,
  # Two-way effects are from the balanced panel. On the other, plm's are not those of lm's dummies.
  fixef = Map(function(effect, type, model) {
    m <- plm(invest ~ value + capital, if (model == "twoways") whole else ragged, index = c("firm", "year"), effect = model)
    list(effect = effect, type = type, model = model, values = as.list(plm::fixef(m, effect = effect, type = type)))
  }, rep(c("individual", "time"), each = 6), c("level", "dfirst", "dmean"),
  rep(c("individual", "twoways", "time", "twoways"), each = 3), USE.NAMES = FALSE),
  subset = coef(feols(invest ~ scale(value) + poly(capital, 2) | firm, whole, subset = ~ age > mean(age) - 3)),
  phtest = test(phtest(fit(), fit(model = "random"))),
  pftest = list(test(pFtest(fit(), fit(model = "pooling"))), test(pFtest(fit(effect = "twoways"), fit()))),
  plmtest = Map(\(effect, type) list(effect = effect, type = type, result = test(plmtest(fit(model = "pooling"), effect, type))),
                multipliers$effect, multipliers$type, USE.NAMES = FALSE),
  ivreg = list(staged("invest ~ value + w | z + w"), staged("invest ~ value + factor(sector) | . - value + z + z2", TRUE),
               staged("log(invest) ~ value + capital + w | z + z2 + I(z^2) + w"))
), "tests/recorded/panels.json", digits = 11, auto_unbox = TRUE, null = "null", na = "null")
