# Writes the files that the tests of read_data read, as R saves them. Run from the project root.
dir.create("tests/recorded/files", showWarnings = FALSE)
out <- function(name) file.path("tests/recorded/files", name)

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

quoted <- data.frame(text = c('a 5" nail', 'say "no"', "C:\\temp", '"', "a b"), y = 1:5)
write.table(quoted, out("quoted.txt"))
write.table(quoted, out("quoted.csv"), sep = ",", row.names = FALSE)

library(haven)
survey <- data.frame(
  educ = labelled(c(8, 12, 16, 18, 12, NA), c(other = 8, school = 12, college = 16, other = 18, none = 0)),
  age = labelled(c(30, 89, 41, 30, 52.5, 60), c("89 or older" = 89)),
  town = c("São Paulo", "Lima", "Oslo", "Lima", "Oslo", "Lima"),
  day = as.Date("1959-12-30") + c(0, 1, 2, 20000, NA, 30000),
  stamp = as.POSIXct("2020-01-01", "UTC") + c(0, 1.5, 3600, NA, 86400, -2e9),
  clock = hms::hms(c(0, 60, 3600, 45000, NA, 1))
)
stata <- transform(survey, clock = NULL, vote = labelled(c(1, 2, tagged_na("a", "b"), NA, 1), c(yes = 1, no = 2, refused = tagged_na("a"))))
stata$year <- structure(1943:1948, format.stata = "%ty")
stata$quarter <- structure(-2:3, format.stata = "%tq")
stata$month <- structure(700:705, format.stata = "%tmCCYY-NN")
stata$shown <- structure(0:5, format.stata = "%tdDD/NN/CCYY")
write_dta(stata, out("survey.dta"))
spss <- survey
spss$score <- labelled_spss(c(1, 2, 99, -1, -5, 2), c(low = 1, high = 2, unsure = 99), na_values = 99, na_range = c(-9, -1))
spss$sex <- labelled_spss(c("m", "f", "x", "f", "m", "m"), c(male = "m", female = "f"), na_values = "x")
write_sav(spss, out("survey.sav"))
write_sav(spss, out("survey.zsav"), compress = "zsav")
saveRDS(read_sav(out("survey.sav"), user_na = TRUE), out("survey.rds"))
write_xpt(zap_labels(survey), out("survey.xpt"))
suppressWarnings(write_sas(zap_labels(survey), out("survey.sas7bdat")))

# What haven reads from each: the numbers that a formula would see, and the factors.
described <- function(d) lapply(d, function(x) list(
  class = class(x)[1],
  values = if (is.character(x)) as.vector(x) else as.numeric(x),
  labels = if (is.labelled(x)) as.character(as_factor(x)),
  levels = if (is.labelled(x)) levels(as_factor(x))
))
readers <- list(survey.dta = read_dta, survey.sav = read_sav, survey.xpt = read_xpt, survey.sas7bdat = read_sas)
answers <- Map(function(read, name) described(read(out(name))), readers, names(readers))

set.seed(1)
coded <- data.frame(y = rnorm(24), g = gl(3, 8, labels = c("a", "b", "c")), wave = 1:2)
coded <- transform(coded, h = sample(g), k = sample(g), m = sample(g))
contrasts(coded$g) <- contr.sum(3)
contrasts(coded$h) <- "contr.helmert"
contrasts(coded$k) <- contr.treatment(levels(coded$k), base = 2)
contrasts(coded$m, 1) <- cbind(trend = c(-1, 0, 1))
coded$stamp <- as.POSIXct("2020-03-01", "America/New_York") + 86400 * 0:23
coded$local <- .POSIXct(86400 * 0:23, "")
coded$id <- bit64::as.integer64("123456789012345678") + c(NA, 1:23)
saveRDS(dplyr::group_by(coded, wave), out("coded.rds"))
answers$coded <- as.list(coef(lm(y ~ g + h + k + m, coded)))
jsonlite::write_json(answers, "tests/recorded/files.json", digits = NA, na = "null", null = "null", auto_unbox = TRUE)

values <- cbind(a = c(1, 2, NA), b = 4:6)
days <- as.Date("2020-01-30") + c(0, 1, 5)
quarterly <- ts(values, start = c(1999, 4), frequency = 4)
monthly <- ts(1:3, start = c(1959, 12), frequency = 12)
yearly <- ts(1:3, start = 1871)
weekly <- ts(1:3, start = 2000, frequency = 52)
zoo_days <- zoo::zoo(values, days)
zoo_quarters <- zoo::as.zoo(quarterly)
zoo_months <- zoo::as.zoo(monthly)
zoo_years <- zoo::as.zoo(yearly)
xts_days <- xts::xts(values, days)
xts_quarters <- xts::as.xts(quarterly)
save(list = ls(pattern = "ly$|^zoo_|^xts_"), file = out("series.RData"))
