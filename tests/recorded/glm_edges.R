# Records R's answers for quasi families with zeros, and for fits with separation. Run from the project's root.
auto <- read.csv("data/auto.csv")
fit <- \(formula, family) suppressWarnings(glm(formula, family, auto, control = list(epsilon = 1e-14, maxit = 200)))
tidy <- \(m) unname(coef(summary(m))[, 1:2])

zeros <- sapply(c("log", "inverse", "sqrt"), simplify = FALSE, \(link) {
  m <- fit(I(cylinders - 3) ~ weight, do.call(quasi, list(link = link, variance = "mu^2")))
  list(tidy = tidy(m), deviances = c(deviance(m), m$null.deviance))
})

limits <- Map(USE.NAMES = FALSE, \(formula, family) {
  m <- fit(as.formula(formula), eval(str2lang(family)))
  list(formula = formula, family = family, tidy = tidy(m), fitted = unname(fitted(m)[seq(1, 392, 20)]),
       glance = c(deviance(m), m$null.deviance, df.residual(m), AIC(m)),
       clustered = unname(sqrt(abs(diag(sandwich::vcovCL(m, auto$year))))))
}, c("I(mpg > 27) ~ year + I(cylinders == 8)",
     "I(mpg > 27) ~ year + I(cylinders < 8) + I(cylinders == 3)",
     "I(cylinders * (origin < 3)) ~ factor(origin) + year + offset(log(weight))"),
   c("binomial", "binomial(link = 'probit')", "poisson"))

jsonlite::write_json(list(zeros = zeros, limits = limits), "tests/recorded/glm_edges.json", digits = 12, auto_unbox = TRUE)
