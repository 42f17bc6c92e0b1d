# Records fixest's i() for tests/formula/test_parts_and_indicators.py. Run from the project's root.
library(fixest)
dat <- subset(read.csv("data/grunfeld.csv"), year < 1940)
dat <- transform(dat, t = as.numeric(firm < "G"), l = firm < "G", h = ifelse(firm < "G", "a", "b"))
dat$value[3] <- NA
rights <- c(
  "i(year)", "0 + i(year)", "i(year, ref = 1937)", "i(year, 1937)", "i(year, t)", "i(year, t, 1937)",
  "i(year, l, ref = 1937)", "i(year, h)", "i(year, h, ref = 1935)", "i(year, h, ref = 1935, ref2 = 'a')",
  "i(year, ref = c(1935, 1937))", "i(year, keep = 1936:1937)", "i(year, t, keep = 1936:1950, ref = 1937)",
  "i(year, t, ref = TRUE)", "i(factor(year), log(value)) + capital", "i(l)", "i(l, value)",
  "0 + i(year) + i(h)", "i(var = value, factor_var = h)", "i(h, year) + i(firm, ref = 'IBM', keep = 'Chrysler')")
fits <- lapply(rights, \(right) coef(feols(as.formula(paste("invest ~", right)), dat, notes = FALSE)))
recorded <- setNames(lapply(fits, \(b) list(names = I(names(b)), coef = I(unname(b)))), rights)
jsonlite::write_json(recorded, "tests/recorded/indicators.json", digits = NA, auto_unbox = TRUE)
