# Records R's answers for tests/inference/diagnostics/. Run from the project's root.
suppressMessages({library(jsonlite); library(strucchange); library(tseries); library(lmtest); library(sandwich)})
options(warn = -1)
macro <- ts(read.csv("data/macro.csv"), start = 1959, frequency = 4)
tested <- function(test) unname(c(test$statistic, test$parameter, test$p.value))
unemp <- as.numeric(macro[, "unemp"])
holed <- replace(unemp, c(5, 6, 90), NA)
correlations <- list(
  acf = acf(unemp, plot = FALSE), pacf = pacf(unemp, plot = FALSE), short = acf(unemp[1:6], 20, plot = FALSE),
  covariance = acf(unemp, 4, "covariance", FALSE, demean = FALSE),
  holed = acf(holed, 8, plot = FALSE, na.action = na.pass), holed_pacf = pacf(holed, 8, FALSE, na.pass))

# Stretches of several lengths reach different rows and columns of the tables of p-values.
stretches <- expand.grid(name = c("unemp", "infl", "realgdp", "tbilrate", "realinv"), n = c(20, 40, 80, 203),
                         lshort = c(TRUE, FALSE), stringsAsFactors = FALSE)
roots <- lapply(seq_len(nrow(stretches)), function(i) with(stretches[i, ], {
  x <- as.numeric(macro[1:n, name])
  list(name = name, n = n, lshort = lshort, level = tested(kpss.test(x, lshort = lshort)),
       trend = tested(kpss.test(x, "Trend", lshort)), alpha = tested(pp.test(x, lshort = lshort)),
       t_alpha = tested(pp.test(x, "explosive", "Z(t_alpha)", lshort)), normal = tested(jarque.bera.test(x)))
}))
wald <- function(table) c(table[2, 3], table[2, 4])
granger <- list(plain = wald(grangertest(infl ~ log(m1), order = 3, data = as.data.frame(macro))),
                series = wald(grangertest(macro[, "unemp"], diff(macro[, "tbilrate"]), 2)),
                robust = wald(grangertest(infl ~ unemp, order = 2, data = macro, vcov = vcovHC, test = "Chisq")))

growth <- ts(cbind(y = diff(log(macro[, "realcons"])), x = diff(log(macro[, "realdpi"])), u = unemp[-1]),
             start = c(1959, 2), frequency = 4)
process <- function(type, functionals = "max", ...) {
  found <- efp(y ~ x + u, data = growth, type = type, ...)
  path <- as.matrix(found$process)
  list(type = type, options = list(...), last = tail(time(found$process), 1), rows = nrow(path),
       some = path[nrow(path) - c(120, 50, 1), ], boundary = tail(as.numeric(boundary(found)), 1),
       tests = sapply(functionals, function(f) tested(sctest(found, functional = f)), simplify = FALSE))
}
every <- c("max", "range", "maxL2", "meanL2")
processes <- list(process("Rec-CUSUM"), process("OLS-CUSUM", every), process("Rec-MOSUM"), process("Rec-MOSUM", h = 0.3),
                  process("OLS-MOSUM", every[1:2]), process("OLS-MOSUM", h = 0.25), process("RE", every),
                  process("RE", rescale = FALSE), process("ME", every[1:2], h = 0.2), process("ME", rescale = FALSE),
                  process("Score-CUSUM", every), process("Score-MOSUM", every[1:2]))

dated <- function(formula, ...) {
  found <- breakpoints(formula, data = macro, ...)
  fits <- summary(found)$RSS
  limits <- function(...) confint(found, breaks = 2, ...)$confint
  list(formula = deparse(formula), options = list(...), chosen = I(found$breakpoints), rss = fits[1, ], bic = fits[2, ],
       partitions = lapply(seq_len(ncol(fits) - 1), function(m) I(breakpoints(found, breaks = m)$breakpoints)),
       dates = I(breakdates(found)), coef = coef(found, breaks = 2), fitted = fitted(found)[c(1, 100, 203)],
       log_lik = as.numeric(logLik(found)), confint = limits(), narrow = limits(level = 0.8, het.err = FALSE),
       pooled = limits(het.reg = FALSE))
}
breaks <- list(dated(infl ~ log(m1)), dated(realint ~ 1, h = 0.1), dated(tbilrate ~ infl + unemp, h = 25, breaks = 3),
               dated(log(realinv) ~ log(realgdp), h = 0.2), dated(infl ~ 1, breaks = 4))

L <- function(x, k = 1) stats::lag(x, -k)
u <- macro[, "unemp"]
rate <- macro[, "tbilrate"]
first <- ts(fitted(lm(y ~ ., as.data.frame(ts.intersect(y = u, a = L(u))))), start = c(1959, 2), frequency = 4)
lagged <- list(stage = coef(lm(y ~ ., as.data.frame(ts.intersect(y = rate, a = first, b = L(first, 2))))),
               nested = coef(lm(y ~ ., as.data.frame(ts.intersect(y = u, a = diff(L(rate), 4), b = diff(L(rate, 2), 4))))))

write_json(list(
  correlations = lapply(correlations, function(found) as.numeric(found$acf)), roots = roots, granger = granger,
  processes = processes, breaks = breaks, lagged = lapply(lagged, unname), recresid = recresid(y ~ x + u, data = growth),
  nyblom = sctest(y ~ x, data = growth, type = "Nyblom-Hansen")$statistic,
  chow = tested(sctest(y ~ x, data = growth, type = "Chow", point = c(1973, 1))),
  between = as.numeric(Fstats(y ~ x, data = growth, from = c(1970, 1), to = c(1975, 4))$Fstats),
  onward = length(Fstats(y ~ x, data = growth, from = c(1970, 1))$Fstats)
), "tests/recorded/series_tools.json", digits = NA, auto_unbox = TRUE)
