# Records relaxed, multinomial and shortened paths for tests/models/glmnet/test_glmnet_variants.py. Run from the project's root.
suppressMessages(library(glmnet))
auto <- read.csv("data/auto.csv"); hitters <- na.omit(read.csv("data/hitters.csv", stringsAsFactors = TRUE))
x <- as.matrix(auto[2:7]); tight <- list(thresh = 1e-15, maxit = 1e7); recorded <- list()
classes <- function(y, ..., measure = "deviance") {
  set.seed(1); cv <- cv.glmnet(x, y, family = "multinomial", type.measure = measure, nlambda = 25, nfolds = 4, ...)
  list(lambda = cv$lambda, cvm = cv$cvm, cvsd = cv$cvsd, lambda_1se = cv$lambda.1se, sweeps = cv$glmnet.fit$npasses,
       nzero = cv$glmnet.fit$df, coef = sapply(coef(cv, "lambda.min"), as.vector),
       class = c(predict(cv, x[1:30, ], type = "class")), link = predict(cv, x[1:3, ])[, , 1])
}
recorded$multinomial <- list(
  lasso = classes(auto$origin), ridge = classes(auto$origin, alpha = 0, measure = "mse"),
  four = classes(findInterval(auto$mpg, c(17, 23, 29)), alpha = 0.5, measure = "class"),
  weights = classes(auto$origin, weights = auto$year - 69, measure = "mae"),
  factors = classes(auto$origin, penalty.factor = c(0, 1, 1, 2, 1, 1)),
  raw = classes(auto$origin, standardize = FALSE, intercept = FALSE),
  limits = classes(auto$origin, lower.limits = -0.05, upper.limits = 0.05),
  counts = classes(cbind(a = auto$origin, b = auto$cylinders, c = auto$year - 70)),
  short = classes(auto$origin, control = list(dfmax = 2)))
relaxed <- function(y, ...) {
  set.seed(1); cv <- cv.glmnet(x, y, relax = TRUE, nlambda = 12, lambda.min.ratio = 0.02, nfolds = 4, control = tight, ...)
  r <- cv$relaxed
  list(cvm = sapply(rev(r$statlist), \(one) one$cvm), picks = c(r$lambda.min, r$gamma.min, r$lambda.1se, r$gamma.1se),
       mean = drop(predict(cv, x[1:5, ], s = 0.9 * cv$lambda[6], gamma = 0.4, type = "response")))
}
recorded$relaxed <- list(
  gaussian = relaxed(auto$mpg, weights = auto$origin), limits = relaxed(auto$mpg, upper.limits = 0.3, alpha = 0.5),
  binomial = relaxed(auto$origin == 1, family = "binomial"), poisson = relaxed(round(auto$mpg), family = "poisson"),
  multinomial = relaxed(auto$origin, family = "multinomial"))
x <- model.matrix(Salary ~ ., hitters)[, -1]; y <- hitters$Salary
recorded$exact <- as.vector(coef(glmnet(x, y), s = 0.05, exact = TRUE, x = x, y = y))
recorded$dfmax <- lapply(c(0, 4, 7), \(most) glmnet(x, y, control = list(dfmax = most))$df)
jsonlite::write_json(recorded, "tests/recorded/glmnet_more.json", digits = 12, auto_unbox = TRUE)
