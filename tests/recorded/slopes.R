# Records fixest's varying slopes, feglm and covariances, for tests/models/fixest/test_varying_slopes.py, test_feglm.py and
# test_fixest_covariances.py. Run it from the project's root.
suppressMessages({library(fixest); library(MASS)})
setFixest_notes(FALSE)

d <- read.csv("data/grunfeld.csv")
row <- seq_len(220)
id <- match(d$firm, unique(d$firm))
d <- transform(d, w = 1 + row %% 3, z = sin(row), t = year - 1945, sector = id %% 4, count = floor(invest / 20),
               high = as.numeric(id == 1 | (id != 2 & cos(row^2) + sin(row) / 2 > 0)),
               lat = 55 + 5 * sin(row^2), lon = 180 + 9 * cos(3 * row))
d <- d[d$year - 1935 >= id %% 5, ]

slopes <- function(formula, weighted = FALSE) {
  m <- feols(as.formula(formula), d, weights = if (weighted) ~w, fixef.tol = 1e-11)
  list(formula = formula, weighted = weighted, names = I(names(coef(m))), coef = I(coef(m)), iid = I(se(m)),
       firm = I(se(m, cluster = ~firm)), two = I(se(m, cluster = ~firm + year)),
       none = I(se(m, cluster = ~firm, ssc = ssc(K.fixef = "none"))), r2 = as.list(r2(m, c("r2", "ar2", "wr2"))),
       fitted = head(d$invest - resid(m)), fixef = lapply(fixef(m, fixef.tol = 1e-11), as.list))
}

generalised <- function(formula, family, weighted = FALSE) {
  m <- feglm(as.formula(formula), d, eval(str2lang(family)), weights = if (weighted) ~w,
             fixef.tol = 1e-11, glm.tol = 1e-12, glm.iter = 500)
  list(formula = formula, family = family, weighted = weighted, nobs = nobs(m), coef = I(coef(m)), iid = I(se(m)),
       p = I(pvalue(m)), firm = I(se(m, cluster = ~firm)), deviance = deviance(m), fitted = head(fitted(m)))
}

panel <- feols(log(invest) ~ log(value) + z | firm + year, d, fixef.tol = 1e-11)
series <- feols(invest ~ value + capital, d[d$firm == d$firm[1], ])
covariance <- function(fit, vcov, factors = "") {
  table <- coeftable(fit, vcov = eval(str2lang(vcov)), ssc = eval(str2lang(sprintf("ssc(%s)", factors))))
  list(vcov = gsub("^'|'$", "", vcov), ssc = factors, se = table[, 2], p = table[, 4])
}
kinds <- c("'iid'", "'hetero'", "'cluster'", "'twoway'", "~ sector", "DK(3) ~ year", "DK ~ year", "NW(3) ~ firm + year",
           "NW ~ firm + year", "conley(200) ~ lat + lon", "conley(\"90mi\", distance = \"spherical\")")
factors <- c("", "K.adj = FALSE", "G.adj = FALSE", "K.fixef = 'none'", "K.fixef = 'full'", "G.df = 'conventional'",
             "t.df = 'conventional'", "t.df = 7")
grid <- expand.grid(vcov = kinds, factors = factors, stringsAsFactors = FALSE)

jsonlite::write_json(list(
  slopes = list(
    slopes("invest ~ value + capital | firm[t]"), slopes("invest ~ value | firm[t, t^2]", TRUE),
    slopes("invest ~ value | firm[[z]]"), slopes("invest ~ value | firm[z] + year", TRUE),
    slopes("invest ~ value | firm + sector[[t]]"), slopes("invest ~ value | sector^w[z] + year"),
    slopes("invest ~ value | firm[t] + w[z]"), slopes("invest ~ 1 | firm[t] | value ~ capital")),
  feglm = list(
    generalised("high ~ z + log(value) | firm + w", "binomial()"), generalised("high ~ z | firm[t]", "binomial('probit')"),
    generalised("high ~ z | firm", "binomial('cloglog')", TRUE), generalised("high ~ z | firm", "quasibinomial()"),
    generalised("high ~ z", "binomial()"), generalised("count ~ log(value) | firm + sector[[t]]", "poisson()"),
    generalised("count ~ log(value) | firm + year", "quasipoisson()", TRUE),
    generalised("count ~ log(value) | firm", "negative.binomial(2)"),
    generalised("invest ~ log(value) | firm[t]", "Gamma('log')", TRUE), generalised("invest ~ z | firm", "Gamma()"),
    generalised("invest ~ log(value) | firm + year", "gaussian('log')"), generalised("invest ~ value | firm", "gaussian()")),
  panel = unname(Map(covariance, list(panel), grid$vcov, grid$factors)),
  series = list(covariance(series, "NW(3) ~ year"), covariance(series, "NW ~ year"), covariance(series, "NW(0) ~ year", "G.adj = FALSE"))
), "tests/recorded/slopes.json", digits = 11, auto_unbox = TRUE, null = "null", na = "null")
