# Records random calls of R's table functions, with the lines that they print. Run from the project's root.
# Optional arguments: the number of calls of each function, a seed, and the file to write.
suppressMessages({
  library(stargazer); library(fixest); library(texreg); library(modelsummary); library(plm); library(AER)
})
given <- commandArgs(TRUE)
given <- c(given, c("25", "1", "tests/recorded/paper_tables.json")[seq_len(3) > length(given)])
set.seed(as.integer(given[2]))
options(width = 500, warn = -1)
setFixest_notes(FALSE)
d <- read.csv("data/grunfeld.csv")
row <- seq_len(nrow(d))
d <- transform(d, u = sin(row), w = cos(2 * row) + invest / 1500, era = c("a", "b", "c")[1 + year %% 3],
  z = sqrt(capital) + 5 * sin(3 * row), big = as.integer(invest + 200 * cos(row) > 80), count = invest %/% 40)

python <- function(x) {
  if (is.null(x)) return("None")
  items <- vapply(as.list(x), function(item) {
    if (is.list(x)) sub("^([^[].*)", "[\\1]", python(item)) else if (is.na(item)) "None"
    else if (is.logical(item)) if (item) "True" else "False"
    else if (is.character(item)) deparse(item) else format(item, digits = 15)
  }, "")
  if (!is.null(names(x))) sprintf("{%s}", paste0('"', names(x), '": ', items, collapse = ", "))
  else if (length(x) == 1 && !is.list(x)) items else sprintf("[%s]", paste(items, collapse = ", "))
}
pick <- function(...) list(...)[[sample(...length(), 1)]]
some <- function(...) Filter(function(option) !is.null(option) && runif(1) < 0.3, list(...))

random_fit <- function(kinds) {
  terms <- paste(sample(c("value", "u", "w", "era", "u:w", "log(value)"), sample(4, 1)), collapse = " + ")
  kind <- sample(kinds, 1)
  parts <- switch(kind,
    lm = c("lm", "invest ~ %s", "", ""),
    log = c("lm", "log(invest) ~ %s", "", ""),
    origin = c("lm", "invest ~ 0 + capital + %s", "", ""),
    probit = c("glm", "big ~ %s", ", family = binomial('probit')", ", family='binomial', link='probit'"),
    poisson = c("glm", "count ~ %s", ", family = poisson", ", family='poisson'"),
    within = c("plm", "invest ~ %s", ", index = c('firm', 'year')", ", index=['firm', 'year']"),
    ivreg = c("ivreg", "invest ~ capital + %s | z + %1$s", "", ""),
    pooled = c("feols", "invest ~ %s", "", ""),
    feols = c("feols", "invest ~ %s | firm", ", cluster = 'firm'", ", cluster='firm'"),
    staged = c("feols", "invest ~ %s | firm | capital ~ z", ", cluster = 'firm'", ", cluster='firm'"),
    fepois = c("fepois", "count ~ capital + %s | big", "", ""))
  formula <- sprintf(parts[2], terms)
  list(fit = eval(parse(text = sprintf("%s(%s, data = d%s)", parts[1], formula, parts[3]))),
    python = sprintf("%s('%s', d%s)", parts[1], formula, parts[4]))
}

record <- function(name, kinds, options, run) {
  fits <- replicate(sample(4, 1), random_fit(kinds), simplify = FALSE)
  models <- lapply(fits, `[[`, "fit")
  options <- options(models)
  lines <- tryCatch(run(models, options), error = function(error) NULL)
  if (is.null(lines)) return(NULL)
  arguments <- sprintf(", %s=%s", gsub(".", "_", names(options), fixed = TRUE), vapply(options, python, ""))
  list(call = sprintf("%s([%s]%s)", name, paste(sapply(fits, `[[`, "python"), collapse = ", "),
    paste(arguments, collapse = "")), lines = gsub(" {2,}", "  ", lines))
}
scaled_errors <- function(models) lapply(models, function(m) 1.5 * sqrt(diag(vcov(m))))
classic <- c("lm", "lm", "log", "origin", "probit", "poisson", "within", "ivreg")
of_fixest <- c("pooled", "pooled", "feols", "feols", "staged", "fepois")

makers <- list(
  function() record("stargazer", classic, function(models) some(
    order = pick(c(2, 1), c("w", "era"), "Constant"), omit = pick("era", c("Constant", "^u")),
    covariate.labels = if (length(coef(models[[1]])) > 4) c(NA, "Second") else "First", digits = pick(1, 2, 4), intercept.bottom = FALSE,
    se = lapply(scaled_errors(models), unname), ci = TRUE, single.row = TRUE, report = pick("vc*stp", "vct*", "vc*"),
    star.cutoffs = c(0.05, 0.01, 0.001), omit.stat = pick("f", c("ser", "ll")), style = pick("aer", "qje", "ajps")
  ), function(models, options) capture.output(do.call(stargazer, c(list(quote(models), type = "text"), options)))),
  function() record("etable", of_fixest, function(models) some(
    dict = c(value = "Value", u = "Up", era = "Era"), drop = pick("era", "%value", "Constant"),
    order = pick(c("w", "era"), "!w"), digits = pick(2, 3, "r3", "s3"), digits.stats = pick(3, "r2"),
    coefstat = pick("tstat", "confint", "pvalue"), signif.code = c("***" = 0.01, "**" = 0.05, "*" = 0.1),
    fitstat = pick(c("n", "ar2", "war2", "rmse", "my"), c("aic", "bic", "ll", "apr2"), c("n", "ivf", "ivwald", "wh")),
    vcov = pick("hetero", "iid")
  ), function(models, options) capture.output(print(do.call(etable, c(list(models), options))))),
  function() record("screenreg", c(classic, of_fixest), function(models) some(
    digits = pick(3, 4), omit.coef = pick("era", "Intercept|^u"), single.row = TRUE, ci.force = TRUE,
    stars = pick(0.05, c(0.01, 0.05, 0.1)), include.adjrs = FALSE
  ), function(models, options) capture.output(do.call(screenreg, c(list(models), options)))),
  function() record("modelsummary", c(classic, of_fixest), function(models) some(
    fmt = pick(2, 4), stars = pick(TRUE, c("*" = 0.1, "**" = 0.05, "***" = 0.01)), coef_omit = pick("era", 1),
    statistic = pick("statistic", c("std.error", "p.value")),
    # With another covariance, R still takes a clustered fit's df from its clusters.
    vcov = if (!any(sapply(models, function(m) !is.null(m$call$cluster)))) pick("robust", "HC1"),
    coef_rename = c(value = "Value", u = "Up"), gof_omit = "IC|Log"
  ), function(models, options) {
    table <- do.call(modelsummary, c(list(models, output = "data.frame"), options))
    table$term[table$part == "estimates" & table$statistic != "estimate"] <- ""
    apply(table[-c(1, 3)], 1, paste, collapse = "  ")
  })
)
calls <- unlist(lapply(makers, function(make) replicate(as.integer(given[1]), make(), simplify = FALSE)), FALSE)
jsonlite::write_json(Filter(Negate(is.null), calls), given[3], auto_unbox = TRUE)
