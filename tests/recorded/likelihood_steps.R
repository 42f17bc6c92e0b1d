# Records step for models other than lm and glm, and anova of quantile regressions.
# Run from the project root: Rscript tests/recorded/likelihood_steps.R
suppressMessages({library(MASS); library(nnet); library(survival); library(pscl); library(quantreg)})
hitters <- na.omit(read.csv("data/hitters.csv"))
hitters$grade <- cut(hitters$Salary, c(0, 250, 700, Inf), labels = c("a", "b", "c"))

terms <- "log(Hits) + Years + sqrt(Walks) + League + Division + sqrt(Assists)"
fitters <- list(
  glm_nb = "glm.nb(HmRun ~ %s, hitters)",
  polr = "polr(grade ~ %s, hitters, control = list(reltol = 1e-14))",
  multinom = "multinom(grade ~ %s, hitters, trace = FALSE, reltol = 1e-14, maxit = 1000)",
  tobit = "survreg(Surv(pmax(HmRun, 5), HmRun > 5, type = 'left') ~ %s, hitters, dist = 'gaussian')",
  zeroinfl = "zeroinfl(HmRun ~ %s, hitters)",
  hurdle = "hurdle(Errors ~ %s, hitters, dist = 'negbin')",
  rq = "rq(Salary ~ %s, data = hitters, tau = 0.37)"
)
fitted <- function(call, right) suppressWarnings(eval(str2lang(sprintf(call, right)), globalenv()))
path <- function(fit, ...) {
  capture.output(found <- suppressWarnings(step(fit, ..., trace = 0)))
  list(step = I(as.character(found$anova$Step)), aic = I(found$anova$AIC), resid_df = I(found$anova$`Resid. Df`))
}
steps <- lapply(fitters, function(call) list(
  backward = path(fitted(call, terms)),
  both = path(fitted(call, "League"), ~ League + (Years + sqrt(Walks) + Division)^2),
  bic = path(fitted(call, terms), k = log(nrow(hitters)))
))
quantiles <- lapply(c("Years", "Years + Walks", "Years + Walks + League + Hits"), fitted, call = fitters$rq)
wald <- suppressWarnings(do.call(anova, quantiles))$table
jsonlite::write_json(
  list(steps = steps, wald = unname(as.matrix(wald)), schwarz = c(AIC(quantiles[[2]], k = -1))),
  "tests/recorded/likelihood_steps.json", digits = NA, auto_unbox = TRUE
)
