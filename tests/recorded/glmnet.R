# Records cv.glmnet for tests/models/glmnet/test_glmnet_against_r.py. Run from the project root: Rscript tests/recorded/glmnet.R
suppressMessages(library(glmnet))

# tests/models/glmnet/test_glmnet_against_r.py draws the same numbers.
draw <- function(n, p) {
  set.seed(n + p)
  x <- (matrix(rnorm(n * p), n) + 0.7 * rnorm(n)) * rep(exp(rnorm(p)), each = n)
  x[runif(n * p) < 0.4] <- 0
  eta <- drop(scale(x[, 1:4]) %*% c(1, -0.5, 0.3, 0.2))
  noise <- rnorm(n); chance <- matrix(runif(3 * n), n) < plogis(eta)
  list(x = x, weights = floor(6 * runif(n)) / 2, offset = 0.4 * rnorm(n),
       gaussian = 5 + 3 * eta + 2 * noise, binomial = as.numeric(chance[, 1]),
       poisson = floor(exp(0.5 + 0.6 * eta + 0.5 * noise)), separated = as.numeric(eta > 0),
       counts = cbind(rowSums(!chance) + (noise > 0), rowSums(chance)))
}

variants <- list(
  lasso = list(), ridge = list(alpha = 0), mixed = list(alpha = 0.4),
  weights = list(weights = TRUE, alpha = 0.7), offset = list(offset = TRUE),
  factors = list(penalty.factor = c(1, 0, Inf, 2.5)),
  ridge_factors = list(alpha = 0, penalty.factor = c(1, 0, 1, 2.5)),
  limits = list(lower.limits = -0.02, upper.limits = c(0.1, 5, 5, 5)), positive = list(lower.limits = 0),
  no_intercept = list(intercept = FALSE, offset = TRUE, alpha = 0.5),
  raw = list(standardize = FALSE, alpha = 0.8),
  own_lambda = list(lambda = c(0.3, 1, 0.1, 0.03, 0.01), alpha = 0.5),
  short = list(nlambda = 12, lambda.min.ratio = 0.05),
  sparse = list(sparse = TRUE, weights = TRUE, offset = TRUE, alpha = 0.6),
  far = list(shift = 1e6), mse = list(type.measure = "mse"), mae = list(type.measure = "mae", weights = TRUE),
  ungrouped = list(grouped = FALSE, weights = TRUE),
  wide = list(n = 40, p = 60), very_wide = list(n = 50, p = 520, weights = TRUE),
  very_wide_ridge = list(n = 50, p = 520, alpha = 0, penalty.factor = c(1, 0, 1, 1)),
  very_wide_sparse = list(n = 50, p = 520, sparse = TRUE, intercept = FALSE))
cases <- list()
for (family in c("gaussian", "binomial", "poisson")) for (name in names(variants))
  cases[[paste(family, name)]] <- c(list(family = family), variants[[name]])
cases <- c(cases, list(
  "gaussian tall_and_wide" = list(family = "gaussian", n = 1100, p = 505, nlambda = 15),
  "binomial class" = list(family = "binomial", type.measure = "class"),
  "binomial auc" = list(family = "binomial", type.measure = "auc", weights = TRUE),
  "binomial separated" = list(family = "binomial", y = "separated"),
  "binomial counts" = list(family = "binomial", y = "counts", weights = TRUE, offset = TRUE),
  "binomial counts_class" = list(family = "binomial", y = "counts", type.measure = "class"),
  "binomial counts_auc" = list(family = "binomial", y = "counts", type.measure = "auc")))

spread <- function(v) unname(v[1 + ((length(v) - 1) * 0:3) %/% 3])
record <- function(case) {
  case <- modifyList(list(n = 90, p = 8, y = case$family, shift = 0), case)
  d <- draw(case$n, case$p); x <- d$x + case$shift
  args <- case[setdiff(names(case), c("n", "p", "y", "shift", "sparse"))]
  for (name in intersect(c("weights", "offset"), names(args))) args[[name]] <- d[[name]]
  for (name in intersect(c("penalty.factor", "upper.limits"), names(args)))
    args[[name]] <- c(args[[name]], rep(1, case$p - 4))
  set.seed(2)
  cv <- do.call(cv.glmnet, c(list(if (is.null(case$sparse)) x else Matrix(x, sparse = TRUE), d[[case$y]], nfolds = 4), args))
  fit <- cv$glmnet.fit
  list(case = case, points = length(cv$lambda), npasses = fit$npasses, nulldev = fit$nulldev,
       lambda_ = spread(cv$lambda), dev_ratio = spread(fit$dev.ratio), nzero = spread(cv$nzero),
       cvm = spread(cv$cvm), cvsd = spread(cv$cvsd), lambda_min = cv$lambda.min, lambda_1se = cv$lambda.1se,
       coef = coef(cv, s = "lambda.min")[1:6],
       predict = c(predict(cv, x[1:2, ], s = c(0.2, 0.011), type = "response", newoffset = d$offset[1:2])))
}

# With next to no penalty, the criteria are those of lm and glm.
d <- draw(90, 8); w <- 2 * d$weights + 1
unpenalised <- list(
  gaussian = lm(d$gaussian ~ d$x, weights = w, offset = d$offset),
  binomial = glm(d$binomial ~ d$x, binomial, weights = w, offset = d$offset),
  poisson = glm(d$poisson ~ d$x, poisson, weights = w, offset = d$offset),
  counts = glm(d$counts[, 2:1] ~ d$x, binomial, weights = w, offset = d$offset))
criteria <- lapply(unpenalised, \(m) list(aic = AIC(m), bic = BIC(m), deviance = deviance(m)))

lines <- sapply(c(lapply(cases, record), list(criteria = criteria)), jsonlite::toJSON, digits = I(11), auto_unbox = TRUE, na = "string")
writeLines(c("{", paste0('"', names(lines), '": ', lines, c(rep(",", length(lines) - 1), "")), "}"), "tests/recorded/glmnet.json")
