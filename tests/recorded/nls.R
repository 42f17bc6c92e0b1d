# Records what nls gives, for tests/models/nls/. Run it from the project's root.
d <- read.csv("data/auto.csv")
d <- transform(d, w = 1 + seq_along(mpg) %% 3, t = (horsepower - 40) / 50)
d <- transform(d, wave = 0.2 * sin(seq_along(mpg)))
d <- transform(d, rising = 10 * plogis(2 * (t - 1.5)) + wave, falling = 8 * exp(-4 * t) + 3 * exp(-0.3 * t) + wave / 4)

calls <- c(
  "nls(mpg ~ a + b * exp(-k * horsepower), d, start = list(a = 10, b = 60, k = 0.015))",
  "nls(mpg ~ a * weight^b * exp(g * (origin == 1)), d, start = list(a = 1e4, b = -0.8, g = 0), weights = w, subset = year > 71)",
  "nls(log(mpg) ~ a - log(1 + (weight / mean(weight))^p) / s, d, start = list(a = 3.5, p = 2, s = 1))",
  "nls(mpg ~ a + b * pmin(weight - knot, 0), d, start = list(a = 15, b = -0.01, knot = 3700))",
  "nls(mpg ~ 12 + 30 * pnorm(a + b * t) + ifelse(year > 79, late, 0), d, start = list( a = 0.5, b = -0.5, late = 1))",
  "nls(mpg ~ a + b * exp(-k * t), d, start = list(a = 13, b = 30, k = 1), algorithm = 'port', lower = c(12.5, 0, 0))",
  "nls(mpg ~ a + b * exp(-k * t), d, start = list(a = 10, b = 20, k = 0.5), algorithm = 'port', lower = 0, upper = c(50, 50, 0.8))",
  "nls(mpg ~ SSasymp(horsepower, A, R0, lrc), d)", "nls(rising ~ SSlogis(t, Asym, xmid, scal), d)",
  "nls(rising ~ SSfpl(t, A, B, xmid, scal), d)", "nls(rising ~ SSgompertz(t, Asym, b2, b3), d)",
  "nls(horsepower ~ SSmicmen(displacement, Vm, K), d)", "nls(horsepower ~ SSasympOrig(displacement, Asym, lrc), d)",
  "nls(weight ~ SSasympOff(displacement, Asym, lrc, c0), d)", "nls(falling ~ SSbiexp(t, A1, lrc1, A2, lrc2), d)",
  "nls(rising ~ SSweibull(t, Asym, Drop, lrc, pwr), d)")
fits <- lapply(calls, function(call) {
  m <- eval(str2lang(call))
  list(coef = coef(m), se = sqrt(diag(vcov(m))), aic = AIC(m), bic = BIC(m), deviance = deviance(m), predicted = c(predict(m, d[1:5, ])),
       pearson = head(c(resid(m, "pearson"))), robust = sqrt(diag(sandwich::sandwich(m))),
       confint = tryCatch(suppressMessages(unname(confint(m))), error = \(e) NULL),
       print = capture.output(print(m)), summary = capture.output(print(summary(m))))
})
names(fits) <- calls
large <- eval(str2lang(calls[1]))
table <- anova(nls(mpg ~ b * exp(-k * horsepower), d, list(b = 60, k = 0.01)), large)
jsonlite::write_json(list(fits = fits, anova = unlist(table[2, ], use.names = FALSE)), "tests/recorded/nls.json", digits = 12, auto_unbox = TRUE, null = "null")
