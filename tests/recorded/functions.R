# Records R's model matrices for tests/formula/test_functions.py: dates, text, groups and contrasts.
# Run from the project's root. A matrix is stored as its names and its product with a random vector.
library(splines)
options(warn = -1)
set.seed(1618)
n <- 40
zone <- "America/Chicago"
# R reads text in the session's zone, and we read it in the column's.
Sys.setenv(TZ = zone)
raw <- data.frame(
  x = round(runif(n, 1, 9), 1), k = sample(c(2, 3, 4, 10, 25), n, TRUE), m = replace(round(rnorm(n), 2), 5, NA),
  g = sample(c("north", "South", "east 2", "west.1"), n, TRUE), h = sample(c("a", "b", "c", NA), n, TRUE),
  day = sort(c(18262, 18353, sample(18263:18999, n - 2))), stamp = 1635638400 + sort(sample(0:(24 * 12), n)) * 3600 + 630,
  tie = rep(c(0.1, 0.2, 0.3, 0.7, 0.4, 0.1, 0.1, 0.1, 1.1, 0.9), 4), cell = rep(c(1, 1, 1, 2, 2, 3, 3, 3, 2, 4), 4))
dat <- transform(raw, d = as.Date(day), t = as.POSIXct(stamp, tz = zone), u = as.POSIXct(stamp, tz = "UTC"))
dat$later <- dat$t + 3600 * dat$k
probe <- round(runif(n, 1, 2), 3)

periods <- c("week", "2 weeks", "month", "5 months", "quarter", "year", "2 quarters", "100 days")
rights <- c(
  sprintf("0 + cut(d, '%s'):x", periods), sprintf("cut(t, '%s')", c("day", "DSTday", "week", "month", "30 hours", "3 days")),
  "cut(u, 'day')", "cut(d, 'week', start.on.monday = FALSE)", "cut(d, 'month', labels = FALSE)", "cut(d + 1, 'quarter', right = TRUE)",
  "cut(d, 3)", "cut(t, 3)", "cut(d, 'quarter', ordered_result = TRUE)", "cut(as.numeric(d - min(d)), 3)",
  "cut(d, as.Date(c('2020-01-01', '2020-04-01', '2021-01-01', '2022-01-01')))",
  "cut(d, as.Date(c('2020-01-01', '2020-04-01', '2022-01-01')), right = TRUE)",
  "cut(d, c(min(d), as.Date('2021-01-01'), max(d)), include.lowest = TRUE, labels = c('a', 'b'))",
  "cut(d, quantile(d, type = 1))",
  "cut(t, as.POSIXct(c('2021-10-01', '2021-11-04', '2021-12-01'), tz = 'America/Chicago'))",
  "d + t + u", "I(t - min(t)) + I(later - t) + I(t - mean(t)) + I(d - mean(d))", "I(later - t + 1) + I(t + 60) + I(u - min(u))",
  "difftime(t, min(t), units = 'days') + difftime(d, as.Date('2020-01-01'), units = 'weeks') + difftime(later, t)",
  "I(t >= '2021-11-05') + I(t < '2021-11-08 14:30') + I(t > median(t)) + I(d > '2020-04-01')",
  "I(t > as.POSIXct('2021-11-03 12:00', tz = 'Asia/Tokyo')) + I(d >= as.Date('01/04/2020', '%d/%m/%Y') + 30)",
  "as.Date(t) + as.Date(t, tz = 'America/Chicago') + as.POSIXct(d) + pmax(d, as.Date('2021-01-01'))",
  "factor(t)", "months(d) + quarters(d)", "weekdays(t) + months(d + 15, TRUE)", "weekdays(d, abbreviate = TRUE)",
  "format(d, '%Y') + format(t, '%H') + format(d, format = '%b %y')", "as.numeric(format(t, '%j'))", "format(d)",
  "I(k > '3') + I(k == '10') + I(k %in% c('2', '4.0')) + I(factor(k) == 10)",
  "I(tie > mean(tie)) + I(tie >= mean(tie)) + I(tie > ave(tie, cell)) + I(tie < ave(tie, cell))",
  "addNA(h)", "addNA(g)", "addNA(g, ifany = TRUE)", "factor(h, exclude = NULL)", "factor(g, exclude = NULL)",
  "factor(h, c('c', NA, 'a'), exclude = NULL)", "factor(h, labels = 1:4, exclude = NULL)", "relevel(addNA(h), 'b')",
  "paste(g, h)", "paste(k > 3, h, 'z', sep = '-')", "paste0(k, h)", "substr(g, 2, 3) + substr(k, 1, 1) + substring(g, 5)",
  "toupper(g) + nchar(g) + nchar(h)", "tolower(g) + trimws(paste('', h))", "startsWith(g, 'n') + endsWith(g, 'th')",
  "grepl('th$', g) + grepl('a', h) + grepl('.', g, fixed = TRUE) + grepl('^s', g, ignore.case = TRUE)",
  "grepl('[[:digit:]]', g) + grepl('[[:upper:][:space:]]', g) + grepl('\\\\.', g) + grepl('\\\\<2', g)",
  "sub('(.)t', '\\\\1\\\\1', g)", "gsub('[aeiou]', '', g)", "gsub('.', '_', g, fixed = TRUE)",
  "reorder(g, x)", "reorder(h, -x, median)", "reorder(g, m)", "reorder(g, m, na.rm = TRUE)",
  "reorder(g, x, FUN = length, decreasing = TRUE)", "as.numeric(reorder(factor(k), x, sd))",
  "ave(x, h) + ave(x, g, h) + ave(x)", "ave(m, g)", "I(d - ave(d, g, FUN = min))",
  sprintf("ave(x, h, FUN = %s)", c("median", "sum", "min", "max", "sd", "var", "length")),
  "bs(x, knots = c(4, 12))", "bs(x, knots = c(-1, 0, 4))", "bs(x, knots = c(0, 4, 12), degree = 1)",
  "bs(x, knots = range(x))", "ns(x, knots = c(0, 4))")

recorded <- function(right, contrasts = NULL) {
  x <- model.matrix(as.formula(paste("~", right)), dat, contrasts.arg = contrasts)
  list(right = right, names = I(colnames(x)), sums = I(drop(probe[as.integer(rownames(x))] %*% x)))
}
dat$g <- as.character(dat$g)
coded <- list(
  recorded("g * x + factor(k)", list(g = "contr.sum", `factor(k)` = "contr.helmert")),
  recorded("g + I(x > 5)", list(g = cbind(u = c(1, -1, 0, 0), v = c(0, 1, 2, 3)), `I(x > 5)` = "contr.SAS")),
  recorded("g:x", list(g = contr.sum(4))), recorded("g", list(g = contr.helmert(4))))
written <- lapply(rights, recorded)
dat$g <- factor(dat$g)
contrasts(dat$g) <- "contr.sum"
stored <- lapply(c("g * x", "factor(g)", "as.factor(g)", "relevel(g, 'north')", "C(g, helmert)", "as.ordered(g)"), recorded)
dropped <- as.list(coef(lm(x ~ g, dat, subset = g != "north")))

jsonlite::write_json(list(data = raw, probe = probe, written = written, coded = coded, stored = stored, dropped = dropped),
  "tests/recorded/functions.json", dataframe = "columns", auto_unbox = TRUE, digits = I(13), na = "null")
