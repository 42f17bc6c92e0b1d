# Records plm's tests of a panel's errors, its panel-corrected covariance and its weighted within model, for
# tests/inference/panels/test_dependence.py. Run it from the project's root.
suppressMessages(library(plm))

whole <- transform(read.csv("data/grunfeld.csv"), size = match(firm, unique(firm)), z = sqrt(value) + seq_len(220) %% 7)
# The firm that sorts first has every year, since vcovBK mixes up the periods otherwise.
ragged <- subset(whole, year - 1935 >= size %% 11 %% 5)
test <- \(t) I(unname(c(t$statistic, t$parameter, t$p.value)))
panel <- \(data, formula = invest ~ value + capital, ...) plm(formula, data, index = c("firm", "year"), ...)
corrected <- \(m, ...) I(sqrt(diag(vcovBK(m, ...))))

case <- function(data, model, effect) {
  m <- panel(get(data), model = model, effect = effect)
  tests <- c("cd", "lm", "sclm", "rho", "absrho", if (model == "within" && effect != "time") "bcsclm")
  list(data = data, model = model, effect = effect, chisq = test(pbgtest(m)), f = test(pbgtest(m, 2, "F")),
       across = if (model != "fd") sapply(tests, \(one) I(na.omit(test(pcdtest(m, test = one)))), simplify = FALSE),
       group = corrected(m), time = corrected(m, "HC1", "time"), hc3 = corrected(m, "HC3", "time"),
       sss = corrected(m, "sss"), diagonal = corrected(m, cluster = "time", diagonal = TRUE))
}
kinds <- list(c("within", "individual"), c("within", "time"), c("within", "twoways"), c("random", "individual"),
              c("pooling", "individual"), c("fd", "individual"))
weighted <- plm(invest ~ value + capital, ragged, index = c("firm", "year"), weights = size)

jsonlite::write_json(list(
  cases = c(lapply(kinds, \(k) case("whole", k[1], k[2])), lapply(kinds, \(k) case("ragged", k[1], k[2]))),
  apart = test(pcdtest(invest ~ value + capital, ragged, index = c("firm", "year"))),
  instrumented = corrected(panel(ragged, invest ~ value + capital | z + capital), cluster = "time"),
  # These weights are constant in each firm. With others, plm does not give weighted least squares.
  weighted = list(table = unname(coef(summary(weighted))), fixef = as.list(fixef(weighted)))
), "tests/recorded/dependence.json", digits = 11, auto_unbox = TRUE, null = "null", na = "null")
