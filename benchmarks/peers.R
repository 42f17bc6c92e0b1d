# R's side of the benchmarks. The harness calls `Rscript peers.R FOLDER`, having left there the data and
# an expression from jobs.py, which uses the functions below.

fold_ids <- function(n, k = 10) {
  set.seed(1)
  sample(rep(seq_len(k), length = n))
}

# predictor(train, test) gives the predictions for test.
cv_mse <- function(predictor, d, y, fold) {
  predicted <- numeric(nrow(d))
  for (k in seq_len(max(fold))) predicted[fold == k] <- predictor(d[fold != k, ], d[fold == k, ])
  mean((y - predicted)^2)
}

by_lm <- function(f) function(train, test) predict(lm(f, train), test)

lm_loop <- function(formulas, d, y) {
  fold <- fold_ids(nrow(d))
  sapply(formulas, \(f) cv_mse(by_lm(as.formula(f)), d, y, fold))
}

# Like ours, it fits each pair of folds once, which halves the work of the published algorithm.
nested_interval <- function(f, d, y, repeats, k = 10) {
  f <- as.formula(f)
  set.seed(1)
  runs <- rowMeans(replicate(repeats, {
    fold <- sample(rep(seq_len(k), length = nrow(d)))
    loss <- matrix(0, nrow(d), k)
    for (i in 1:k) for (j in i:k) {
      out <- which(fold == i | fold == j)
      loss[cbind(out, i + j - fold[out])] <- (y[out] - predict(lm(f, d[-out, ]), d[out, ]))^2
    }
    rowMeans(sapply(1:k, function(j) {
      own <- loss[fold == j, j]
      rest <- loss[fold != j, j]
      c(mean(rest), mean(rest^2), mean(own), (mean(rest) - mean(own))^2 - var(own) / length(own))
    }))
  }))
  naive <- sqrt((runs[2] - runs[1]^2) / nrow(d))
  se <- median(c(naive, sqrt(max(runs[4], 0) * (k - 1) / k), naive * sqrt(k)))
  centre <- runs[1] + (2 - 2 / k) * (runs[3] - runs[1])
  centre * exp(qnorm(c(0.5, 0.05, 0.95)) * se / centre)
}

holdout_loop <- function(formulas, d, y, repeats) {
  set.seed(1)
  rowMeans(replicate(repeats, {
    rows <- sample(nrow(d), nrow(d) %/% 2)
    train <- d[rows, ]
    test <- d[-rows, ]
    sapply(formulas, \(f) mean((y[-rows] - predict(lm(f, train), test))^2))
  }))
}

cv_glm <- function(formulas, d, family = gaussian, K = nrow(d)) {
  sapply(formulas, function(f) {
    set.seed(1)
    # cv.glm evaluates the fit's call again, so the call must hold the formula and the family themselves.
    fit <- eval(bquote(glm(.(as.formula(f)), .(family), data = d)))
    boot::cv.glm(d, fit, K = K)$delta[1]
  })
}

leverage_loo <- function(formulas, d) {
  sapply(formulas, function(f) {
    fit <- lm(f, d)
    mean((resid(fit) / (1 - hatvalues(fit)))^2)
  })
}

# Quicker than model.matrix, and the same fit where no factor has more than two levels.
predictors <- function(d) data.matrix(d[names(d) != "y"])

cv_glmnet <- function(d, ...) {
  set.seed(1)
  glmnet::cv.glmnet(predictors(d), d$y, ...)
}

nested_glmnet <- function(d) {
  net <- \(alpha) \(train, test) predict(cv_glmnet(train, alpha = alpha), predictors(test), s = "lambda.min")
  sapply(list(by_lm(y ~ .), net(1), net(0)), cv_mse, d, d$y, fold_ids(nrow(d)))
}

nested_search <- function(formulas, full, d) {
  by_cv <- \(train, test) predict(lm(formulas[which.min(lm_loop(formulas, train, train$mpg))], train), test)
  by_step <- \(train, test) predict(step(do.call(lm, list(full, train)), trace = 0), test)
  sapply(list(by_cv, by_step), cv_mse, d, d$mpg, fold_ids(nrow(d)))
}

boot_se <- function(f, d, R) {
  set.seed(1)
  apply(boot::boot(d, \(d, i) coef(lm(f, d[i, ])), R = R)$t, 2, sd)
}

forecast_loop <- function(y, most, initial, horizon) {
  lags <- embed(y, most + 1)
  sapply(seq_len(most), function(p) {
    x <- lags[, 1 + seq_len(p), drop = FALSE]
    mean(unlist(lapply(seq(initial, nrow(x) - 1, by = horizon), function(end) {
      b <- unname(coef(lm(lags[1:end, 1] ~ x[1:end, ])))
      test <- (end + 1):min(end + horizon, nrow(x))
      latest <- x[end + 1, ]
      for (t in test) latest <- c(b[1] + sum(b[-1] * latest[seq_len(p)]), latest)
      lags[test, 1] - rev(latest[seq_along(test)])
    }))^2)
  })
}

feols_loop <- function(f, d) {
  # A test row with a new level has no prediction in fixest; these data have almost none.
  cv_mse(function(train, test) {
    predicted <- predict(fixest::feols(f, train, fixef.rm = "none", notes = FALSE), test)
    replace(predicted, is.na(predicted), mean(train$y))
  }, d, d$y, fold_ids(nrow(d)))
}

estimates <- function(fit) coef(summary(fit))[, 1:2]

standard_errors <- function(covariance) sqrt(diag(covariance))

# The harness ---------------------------------------------------------------------------------------------

need <- function(package) {
  if (requireNamespace(package, quietly = TRUE)) return(invisible())
  message("R's ", package, " package is not installed")
  quit(status = 3)
}

read_frame <- function(path, order) {
  input <- file(path, "rb")
  on.exit(close(input))
  columns <- lapply(order$columns, function(column) {
    values <- readBin(input, "double", order$rows)
    levels <- unlist(column$levels)
    switch(column$kind, number = values, text = levels[values], factor = factor(levels[values], levels))
  })
  list2DF(setNames(columns, sapply(order$columns, `[[`, "name")))
}

need("jsonlite")
folder <- commandArgs(trailingOnly = TRUE)
order <- jsonlite::read_json(file.path(folder, "order.json"))
need(order$package)
d <- read_frame(file.path(folder, "data"), order)
invisible(suppressMessages(eval(parse(text = order$setup))))
code <- str2lang(order$code)
times <- numeric()
invisible(gc())
needs_second <- function() length(times) == 1 && times[1] < order$once_from
while (needs_second() || (sum(times) < order$seconds && length(times) < order$most_runs)) {
  start <- Sys.time()
  answer <- eval(code)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), as.numeric(answer)), file.path(folder, "result"))
