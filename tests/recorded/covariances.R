# Records covariances and tests of instruments, for tests/r/test_covariance_functions.py. Run it from the project's root.
suppressMessages({library(fixest); library(plm); library(sandwich); library(estimatr)})
d <- transform(read.csv("data/grunfeld.csv"), w = 1 + seq_len(220) %% 3, count = floor(invest / 20))
ragged <- d[seq_len(220) %% 7 != 0, ]
f <- invest ~ value + capital
within <- plm(f, d, index = c("firm", "year"))
absorbed <- feols(invest ~ value + capital | firm, d, panel.id = ~ firm + year)
found <- list(
  const_weights = vcovHC(lm(f, d, weights = w), "const"),
  const_glm = vcovHC(glm(count ~ log(value), poisson, d), "const"),
  const_gamma = vcovHC(glm(invest ~ log(value), Gamma("log"), d, weights = w, epsilon = 1e-14), "const"),
  hc_positions = vcovHC(within, "arellano", "HC1", "time"),
  hc_white = vcovHC(within, "white1"),
  nw_sss = vcovNW(within, "sss", 3),
  scc_positions = vcovSCC(within, "sss", "time", 3),
  pl_both = vcovPL(lm(f, ragged), ~ firm + year),
  pl_apart = vcovPL(lm(f, ragged), ragged$firm, ragged$year, "Parzen"),
  pl_units = vcovPL(lm(f, ragged), ~ firm),
  pl_neither = vcovPL(lm(f, d)),
  newey_panel = NeweyWest(absorbed, 2, prewhite = FALSE),
  newey_whitened = NeweyWest(absorbed, 2),
  dk_lag = vcov(absorbed, DK(3)),
  nw_lag = vcov(absorbed, NW(3)),
  robust_positions = vcov(lm_robust(f, d, w, year > 1940, firm))
)
jsonlite::write_json(lapply(found, function(v) unname(sqrt(diag(v)))), "tests/recorded/covariances.json", digits = NA)
