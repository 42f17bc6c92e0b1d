# Records R's answers for tests/r/test_classical.py. Run from the project's root.
library(jsonlite)
options(warn = -1)
families <- list(
  list("norm", 1, 2), list("t", 4.5), list("t", Inf), list("t", 7, 1.5), list("chisq", 3), list("chisq", 3, 2),
  list("f", 3, 20), list("f", 3, Inf), list("f", Inf, 6), list("f", 3, 20, 2), list("f", 3, Inf, 2), list("unif", -1, 8),
  list("exp", 0.5), list("gamma", 2, 3), list("gamma", 2, scale = 3), list("beta", 2, 3), list("logis", 1, 2),
  list("cauchy", 1, 2), list("lnorm", 0.5, 2), list("weibull", 1.5, 2), list("binom", 12, 0.3), list("pois", 2.5),
  list("geom", 0.2), list("nbinom", 2.5, 0.4), list("nbinom", 2.5, mu = 3), list("hyper", 10, 7, 8))
x <- c(-1, 0.25, 1, 3, 6.5)
p <- c(0, 0.001, 0.31, 0.975, 1)
distributions <- lapply(families, function(family) {
  given <- family[-1]
  at <- function(kind, first, ...) do.call(paste0(kind, family[[1]]), c(list(first), given, list(...)))
  named <- if (is.null(names(given))) rep(FALSE, length(given)) else nzchar(names(given))
  list(name = family[[1]], placed = I(unlist(given[!named])), named = given[named], d = at("d", x),
       p = at("p", x), log_upper = at("p", x, lower.tail = FALSE, log.p = TRUE),
       q = at("q", p), upper_q = at("q", log(p[-1]), lower.tail = FALSE, log.p = TRUE))
})

auto <- read.csv("data/auto.csv")
hitters <- read.csv("data/hitters.csv")
numbers <- function(test) unname(c(test$statistic, test$parameter, test$p.value, test$conf.int))
means <- list(
  one = t.test(hitters$Salary, mu = 500, alternative = "g", conf.level = 0.9), welch = t.test(Salary ~ League, hitters),
  pooled = t.test(auto$mpg[1:30], auto$mpg[31:50], "less", 1, var.equal = TRUE),
  paired = t.test(hitters$Salary, hitters$AtBat, paired = TRUE, mu = 100), alone = t.test(mpg ~ 1, auto, mu = 23),
  logical = t.test(log(mpg) ~ I(year > 75), auto, subset = origin == 2), single = t.test(3, c(1, 2, 6), var.equal = TRUE))

# The jitter breaks every tie.
cases <- expand.grid(n = c(5, 9, 10, 30, 60), tied = c(FALSE, TRUE), method = c("pearson", "kendall", "spearman"),
                     alternative = c("two.sided", "less", "greater"), continuity = c(FALSE, TRUE), stringsAsFactors = FALSE)
cases <- cases[!cases$continuity | (cases$method != "pearson" & cases$n >= 30), ]
correlations <- lapply(seq_len(nrow(cases)), function(i) with(cases[i, ], {
  jitter <- if (tied) 0 else sin(1:n) / 100
  test <- cor.test(hitters$Years[1:n] + jitter, hitters$Errors[1:n] + rev(jitter), alternative, method, continuity = continuity)
  c(as.list(cases[i, ]), list(numbers = c(numbers(test), unname(test$estimate))))
}))
counts <- list(yates = chisq.test(hitters$League, hitters$Division), plain = chisq.test(matrix(c(12, 7, 5, 9), 2), correct = FALSE),
               wide = chisq.test(table(auto$origin, auto$year > 75)), even = chisq.test(c(20, 15, 25)),
               given = chisq.test(c(20, 15, 25), p = c(2, 1, 1), rescale.p = TRUE))
frame <- model.frame(log(Salary) ~ League * Hits + offset(Runs), hitters, Years > 3, weights = AtBat)

write_json(list(distributions = distributions, means = lapply(means, numbers), correlations = correlations,
                counts = lapply(counts, numbers), residuals = counts$wide$residuals |> unclass(),
                frame = list(names = names(frame), rows = nrow(frame), first = frame[1:3, 1])),
           "tests/recorded/classical.json", digits = NA, auto_unbox = TRUE, na = "string")
