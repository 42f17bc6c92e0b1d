# Writes the files that tests/test_files.py reads, as R saves them. Run from the project root.
dir.create("tests/r/files", showWarnings = FALSE)
out <- function(name) file.path("tests/r/files", name)

panel <- data.frame(
  y = c(0.1 + 0.2, NA, -2.5),
  count = c(1L, NA, 3L),
  whole = 1:3,
  flag = c(TRUE, NA, FALSE),
  city = c("São Paulo", NA, "NA"),
  size = factor(c("small", NA, "large"), c("small", "medium", "large")),
  grade = ordered(c("b", "a", "b"), c("b", "a")),
  day = as.Date(c("1960-02-29", NA, "2024-01-02")),
  time = as.POSIXct(c("2020-01-01 12:30:00", NA, "1999-12-31 23:59:59"), tz = "UTC")
)
panel$scaled <- scale(1:3)
saveRDS(panel, out("panel.rds"))

named <- data.frame(y = c(1.5, 2.5, NA), g = c("a", "b", NA), row.names = c("first", "second", "third"))
tibble <- structure(list(x = c(1, 2)), class = c("tbl_df", "tbl", "data.frame"), row.names = c(NA, -2L))
# bit64 keeps a 64-bit integer in the bits of a double, and NA in those of -0.
tibble$big <- structure(c(5e9 * 2^-1074, -0), class = "integer64")
double <- function(x) 2 * x
fit <- lm(y ~ 1, named)
save(named, double, fit, file = out("one.RData"))
save(named, tibble, file = out("two.RData"))

saveRDS(1:3, out("vector.rds"))
saveRDS(data.frame(x = 1:2, x = 3:4, check.names = FALSE), out("twice.rds"))
saveRDS(data.frame(x = 1:2, m = I(diag(2))), out("matrix.rds"))

write.csv(named, out("named.csv"))
write.csv2(named, out("named2.csv"))
write.table(named, out("named.txt"))
write.table(named, out("named.tsv"), sep = "\t")
write.csv(data.frame(y = c(1.5, NA, 3), x = c(1, NA, 2)), out("numbered.csv"))
