# Records fixest's answers for several models in one call, sunab, i() and first stages.
# Run from the project's root: Rscript tests/recorded/several.R
library(fixest)
setFixest_notes(FALSE)
d <- read.csv("data/grunfeld.csv")
d$id <- match(d$firm, unique(d$firm))
d$cohort <- c(1940, 1945, 1945, 10000, 1950, 1940, 10000, 1940, 0, 10000, 1950)[d$id]
d$since <- ifelse(d$cohort %in% c(0, 10000), -1000, d$year - d$cohort)
d$third <- d$id %% 3
d$gappy <- ifelse(seq_len(nrow(d)) %% 7 == 0, NA, d$capital)
controls <- c("value", "log(capital)")

record <- function(fit) {
  table <- coeftable(fit)
  list(names = I(rownames(table)), coef = I(table[, 1]), se = I(table[, 2]), nobs = nobs(fit))
}
run <- function(formula, options = list(), after = list(), fitter = "feols") {
  given <- lapply(options, function(text) if (startsWith(text, "~")) as.formula(text) else text)
  fit <- do.call(fitter, c(list(as.formula(formula), d, fixef.tol = 1e-10), given))
  if (length(after)) fit <- do.call(summary, c(list(fit), after))
  fits <- if (inherits(fit, "fixest_multi")) unname(as.list(fit)) else list(fit)
  list(fitter = fitter, formula = formula, options = options, after = after, fits = lapply(fits, record))
}
cases <- list(
  run("c(invest, gappy) ~ csw(value, log(value)) | sw0(firm, firm + year)", list(fsplit = "~third")),
  run("invest ~ year + mvsw(value, gappy, value:capital) | firm", list(cluster = "~firm", weights = "~capital")),
  run("invest ~ csw0(poly(value, 2), gappy) + log(capital) | csw(firm, year)"),
  run("invest ~ -1 + value + sw0(capital)"),
  run("invest ~ value + gappy", list(split = "~year", weights = "~capital")),
  run("invest ~ scale(value) + factor(third)", list(split = "~year > 1944", vcov = "hetero")),
  run("c(invest, log(invest)) ~ sw0(year) | firm | value ~ capital"),
  run("invest ~ .[controls] | firm"),
  run("invest ~ sw(.[, controls]) | firm", list(split = "~third"), fitter = "fepois"),
  run("invest ~ value + sunab(cohort, year) + capital | firm + year", list(cluster = "~firm")),
  run("invest ~ value + sunab(cohort, year) | firm + year", list(weights = "~capital"), list(agg = "att")),
  run("invest ~ sunab(cohort, year) + value | firm + year", list(), list(agg = "cohort")),
  run("invest ~ sunab(cohort, year, no_agg = TRUE) | firm + year"),
  run("invest ~ sunab(cohort, year, ref.p = c(-1, -3)) | firm + year"),
  run("invest ~ sunab(cohort, year, ref.c = 1950) | firm + year"),
  run("invest ~ sunab(cohort, since) | firm + year"),
  run("invest ~ sunab(cohort, year, bin.rel = list(5:14)) | firm + year"),
  run("invest ~ sunab(cohort, year) | firm + year", list(subset = "~year < 1949")),
  run("invest ~ sunab(cohort, year) | firm + year", list(), list(agg = "att"), "fepois"),
  run("invest ~ i(year, value, bin = list(a = 1940:1952), ref = 1935) | firm"),
  run("invest ~ i(year, value, bin = 'bin::7')"),
  run("invest ~ i(year, bin = list(early = 1935:1940, 1950:1954), ref = 'early') | firm"),
  run("invest ~ i(year, i.third, ref = 1940, ref2 = 0, keep = 1938:1943) | firm + year"),
  run("invest ~ year | firm | value ~ capital + gappy", list(cluster = "~firm"), list(stage = 1)),
  run("invest ~ 1 | firm | value + year ~ capital + log(capital)", list(), list(stage = 1))
)
iv <- feols(invest ~ year | firm | value ~ capital + log(capital), d, vcov = "hetero")
plain <- feols(invest ~ value + capital + year | firm, d, vcov = "hetero")
statistics <- list(
  felm = sapply(c("firm + year | 0 | firm", "year | 0 | firm", "firm + year | 0 | firm + year"), function(rest) {
    lfe::felm(as.formula(paste("invest ~ value + capital |", rest)), d)$cse[["value"]]
  }, simplify = FALSE),
  fitstat = unlist(lapply(c("ivf", "ivwald", "wh", "sargan"), function(type) fitstat(iv, type)[[1]]$stat)),
  r2 = unname(r2(plain, c("cor2", "r2", "ar2", "pr2", "apr2", "wr2", "war2"))),
  wald = unname(unlist(wald(plain, "val|cap", print = FALSE)[c("stat", "df1", "df2", "p")])),
  pvalue = unname(pvalue(plain))
)
jsonlite::write_json(list(cases = cases, statistics = statistics), "tests/recorded/several.json", digits = 12, auto_unbox = TRUE)
