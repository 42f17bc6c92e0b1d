# Records plm's pwartest and phtest, and some edges of lmtest's tests, for tests/inference/panels/test_pwartest_and_phtest.py and
# tests/inference/test_arguments_of_tests.py. Run it from the project's root.
suppressMessages({library(plm); library(lmtest)})

whole <- transform(read.csv("data/grunfeld.csv"), size = match(firm, unique(firm)))
# No firm has every year, and some have a gap.
ragged <- subset(whole, year - 1935 >= size %% 4 & 1954 - year >= 3 - size %% 4 & year + size != 1950)
test <- \(t) I(unname(c(t$statistic, t$parameter, t$p.value)))
f <- invest ~ value + capital
index <- c("firm", "year")

panel <- function(data) {
  fit <- \(...) plm(f, data, index = index, ...)
  aux <- \(...) test(phtest(f, data, index = index, method = "aux", ...))
  list(
    pwartest = test(pwartest(fit())), hc3 = test(pwartest(fit(), type = "HC3")),
    twoways = test(pwartest(fit(effect = "twoways"))),
    aux = aux(), aux_time = aux(effect = "time"), aux_twoways = aux(effect = "twoways"),
    robust = aux(vcov = vcovHC), robust_hc1 = aux(vcov = \(x) vcovHC(x, method = "white1", type = "HC1")),
    within_between = test(phtest(fit(), fit(model = "between"))),
    random_between = test(phtest(f, data, index = index, model = c("random", "between")))
  )
}

m <- lm(f, whole)
pooled <- plm(f, whole, index = index, model = "pooling")
jsonlite::write_json(list(
  whole = panel(whole), ragged = panel(ragged),
  positions = list(
    cube = test(resettest(m, 3)), skipping = test(resettest(m, c(2, 4))),
    regressor = test(resettest(m, 2:3, "regressor")), bp = test(bptest(m, ~ value, FALSE, whole)),
    gq = test(gqtest(m, 0.4, 10, "less", ~ value, whole)), bg = test(bgtest(m, 2, ~ value, "F", whole)),
    dw = test(dwtest(m, whole$value, "two.sided")), rain = test(raintest(m, 0.4, ~ value, 0.4, whole)),
    harvey = test(harvtest(f, ~ value, whole)), plm = test(plmtest(pooled, "time", "bp")),
    cd = test(pcdtest(pooled, "lm")), cd_formula = test(pcdtest(f, whole, index, "within", "lm")),
    pbg = test(pbgtest(pooled, 2, "F"))
  ),
  last_term = test(dwtest(m, ~ value + capital, data = whole)),
  intervals = unname(confint(coeftest(m, sandwich::vcovHC, df = 10), level = 0.9))
), "tests/recorded/panel_tests.json", digits = 11, auto_unbox = TRUE)
