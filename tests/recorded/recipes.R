# Records R's answers for tests/project/test_recipes.py. Run from the project's root.
suppressMessages({library(jsonlite); library(did); library(fGarch); library(systemfit); library(gmm)
                  library(survival); library(urca)})
pair <- function(estimate, se) unname(cbind(estimate, se))
of_fit <- function(fit) pair(coef(fit), sqrt(diag(vcov(fit))))
gapminder <- read.csv("data/gapminder.csv")
macro <- read.csv("data/macro.csv")

panel <- transform(gapminder, id = match(country, unique(country)), period = (year - 1947) / 5)
panel$cohort <- c(0, 5, 8)[panel$id %% 3 + 1]
panel$size <- log(ave(panel$pop, panel$id))
cells <- att_gt("lifeExp", "period", "id", "cohort", xformla = ~ size, data = panel, bstrap = FALSE, cband = FALSE)
averages <- lapply(c(simple = "simple", dynamic = "dynamic", group = "group"), function(type) aggte(cells, type))

growth <- 100 * diff(log(macro$realgdp))
garch <- garchFit(~ garch(1, 1), growth, trace = FALSE)

equations <- list(cons = realcons ~ realdpi + tbilrate, inv = realinv ~ realgdp + tbilrate + unemp)
instruments <- ~ realgovt + m1 + pop + unemp

start <- subset(gapminder, year == 1952)
reached <- with(gapminder, tapply(ifelse(lifeExp >= 65, year, Inf), country, min))[start$country]
spells <- transform(start, years = pmin(reached, 2007) - 1950, event = is.finite(reached))

levels <- log(macro[c("realcons", "realdpi", "realinv")])
johansen <- function(type) ca.jo(levels, type = type, ecdet = "none", K = 3, spec = "transitory")
residual <- residuals(lm(realcons ~ realdpi, levels))

write_json(list(
  cells = pair(cells$att, cells$se),
  plain = with(att_gt("lifeExp", "period", "id", "cohort", data = panel, bstrap = FALSE, cband = FALSE), pair(att, se)),
  simple = with(averages$simple, pair(overall.att, overall.se)),
  dynamic = with(averages$dynamic, pair(att.egt, se.egt)),
  group = with(averages$group, pair(att.egt, se.egt)),
  garch = pair(garch@fit$coef, garch@fit$se.coef), garch_log_lik = -garch@fit$llh,
  sur = of_fit(systemfit(equations, "SUR", data = macro)),
  three_stage = of_fit(systemfit(equations, "3SLS", inst = instruments, data = macro)),
  gmm = of_fit(gmm(realcons ~ realdpi, ~ realgovt + m1, data = macro, vcov = "MDS")),
  cox = of_fit(coxph(Surv(years, event) ~ log(gdpPercap) + log(pop), spells)),
  engle_granger = ur.df(residual, "none", lags = 2)@teststat[1],
  trace = rev(johansen("trace")@teststat), eigen = rev(johansen("eigen")@teststat),
  critical = rev(unname(johansen("trace")@cval[, "5pct"])),
  stl = unclass(stl(ts(macro$unemp, frequency = 4), s.window = 7)$time.series)[, 1:2]
), "tests/recorded/recipes.json", digits = NA, auto_unbox = TRUE)
