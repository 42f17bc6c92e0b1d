# What R's general functions give for the fits of plm, AER and fixest. Run from the project's root.
suppressMessages({library(AER); library(plm); library(fixest)})
d <- read.csv("data/grunfeld.csv")
d$z <- sqrt(d$value) + seq_len(220) %% 7
index <- c("firm", "year")
fits <- list(
  within = plm(invest ~ value + capital, d, index = index),
  random = plm(invest ~ value + capital, d, index = index, model = "random"),
  staged = plm(invest ~ value + capital | z + capital, d, index = index),
  ivreg = ivreg(invest ~ value + capital | z + capital, data = d),
  feols = feols(invest ~ value + capital | firm, d)
)
general <- function(m) list(
  hypothesis = unlist(linearHypothesis(m, c("value = 0.1", "capital = 0.3"))[2, 3:4], use.names = FALSE),
  p = unname(coeftest(m)[, 4]), confint = unname(as.matrix(confint(m))),
  squares = unname(colSums(model.matrix(m)^2))
)
small <- ivreg(invest ~ value | z, data = d)
test <- function(one) unname(c(one$statistic, one$p.value))
m <- fits$feols
panel <- d[c(index, "invest", "value", "capital")]
panel$firm <- as.integer(factor(panel$firm))
jsonlite::write_json(list(
  general = lapply(fits, general),
  anova = unlist(anova(small, fits$ivreg)[2, ], use.names = FALSE),
  waldtest = unlist(waldtest(small, fits$ivreg)[2, 3:4], use.names = FALSE),
  vcovCL = list(unname(vcovCL(m, d$year)), unname(vcovCL(m, d[index]))),
  se = lapply(list(se(m, "hetero"), se(m, ~ year), se(m, cluster = ~ year), se(summary(m, se = "cluster"))), as.numeric),
  serial = sapply(c("DK", "NW"), \(type) lapply(c("firm", "firm + year"), \(effects) unname(unclass(coeftable(feols(
    as.formula(paste("invest ~ value + capital |", effects)), d[-c(3, 50), ], panel.id = index, vcov = type)))[, ])),
    simplify = FALSE),
  white = unname(vcovHC(fits$within, method = "white1", type = "sss")[, ]),
  given = unname(summary(fits$ivreg, vcov = sandwich(fits$ivreg), diagnostics = TRUE)$diagnostics[1:2, 3]),
  tests = lapply(list(phtest(invest ~ value + capital, data = panel), pFtest(invest ~ value + capital, data = panel),
                      plmtest(invest ~ value + capital, data = panel)), test)
), "tests/recorded/ports.json", digits = 11)
