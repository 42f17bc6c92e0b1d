# Records the plug-in lasso and its effects for tests/models/test_rlasso.py. Run from the project's root.
# These are the rules that hdm follows, written out with glmnet as the solver.
suppressMessages(library(glmnet))
hitters <- na.omit(read.csv("data/hitters.csv", stringsAsFactors = TRUE)); auto <- read.csv("data/auto.csv")

plug_in <- function(x, y, post = TRUE, cluster = seq_along(y)) {
  n <- nrow(x); p <- ncol(x); means <- colMeans(x); centre <- mean(y)
  x <- sweep(x, 2, means); y <- y - centre
  lambda0 <- 2 * (if (post) 1.1 else 0.5) * sqrt(n) * qnorm(1 - 0.1 / log(n) / (2 * p))
  e <- resid(lm(y ~ x[, order(-abs(cor(x, y)))[1:min(5, p)]])); spread <- sd(y)
  for (round in 1:15) {
    loadings <- sqrt(colSums(rowsum(x * e, cluster)^2) / n)
    penalty <- lambda0 * loadings / (if (post && round == 1) 2 else 1)
    b <- as.vector(glmnet(x, y, lambda = mean(penalty) / (2 * n), penalty.factor = penalty, standardize = FALSE,
                          control = list(thresh = 1e-24, maxit = 1e8))$beta)
    if (post && any(b != 0)) b[b != 0] <- coef(lm(y ~ 0 + x[, b != 0]))
    e <- drop(y - x %*% b)
    if (all(b == 0) || abs(sd(e) - spread) < 1e-5) break
    spread <- sd(e)
  }
  list(coef = c(centre - sum(means * b), b), selected = b != 0, e = e, lambda0 = lambda0, loadings = loadings)
}

effect <- function(x, y, d, partial = FALSE, cluster = NULL) {
  n <- length(y); by <- if (is.null(cluster)) 1:n else cluster
  for_y <- plug_in(x, y, cluster = by); for_d <- plug_in(x, d, cluster = by)
  if (partial) {
    fit <- lm(for_y$e ~ for_d$e); v <- for_d$e; e <- resid(fit)
  } else {
    chosen <- cbind(1, x[, for_y$selected | for_d$selected])
    fit <- lm(y ~ d + chosen); v <- resid(lm(d ~ chosen)); e <- resid(fit) * sqrt(n / (n - ncol(chosen)))
  }
  groups <- length(unique(by)); factor <- if (is.null(cluster)) 1 else groups / (groups - 1)
  unname(c(coef(fit)[2], sqrt(factor * sum(rowsum(v * e, by)^2)) / sum(v^2)))
}

x <- model.matrix(Salary ~ ., hitters)[, -1]; y <- log(hitters$Salary); kept <- c("coef", "lambda0", "loadings")
recorded <- list(post = plug_in(x, y)[kept], plain = plug_in(x, y, FALSE)[kept])
recorded$wide <- plug_in(model.matrix(Salary ~ .^3, hitters)[, -1], y)$coef
each <- function(...) t(sapply(c("Hits", "Years", "DivisionW"), \(d) effect(x[, colnames(x) != d], y, x[, d], ...)))
recorded$double <- each(); recorded$partial <- each(partial = TRUE)
x <- model.matrix(~ (cylinders + displacement + horsepower + acceleration + origin)^2, auto)[, -1]
recorded$clustered <- effect(x, auto$mpg, auto$weight, cluster = sub(" .*", "", auto$name))
jsonlite::write_json(recorded, "tests/recorded/causal.json", digits = 12, auto_unbox = TRUE)
