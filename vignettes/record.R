# Run the R blocks of each vignette, and write what R prints back into its source as "#>" lines.
# From the project's root: Rscript vignettes/record.R [03 07 ...]
# It needs the packages that the vignettes load: boot, glmnet, leaps and sandwich.

options(width = 100)

# A block's code, without its old output, followed by its new output.
rerun <- function(block, session) {
  code <- grep("^#>", sub("^# ?", "", block), value = TRUE, invert = TRUE)
  printed <- capture.output(source(exprs = parse(text = code), local = session, print.eval = TRUE))
  trimws(paste("#", c(code, paste("#>", printed, recycle0 = TRUE))), "right")
}

record <- function(path) {
  lines <- readLines(path, encoding = "UTF-8")
  session <- new.env()
  for (number in seq_len(sum(lines == "# ```r"))) {
    first <- which(lines == "# ```r")[number]
    last <- first + match("# ```", lines[-(1:first)])
    lines <- c(lines[1:first], rerun(lines[(first + 1):(last - 1)], session), lines[last:length(lines)])
  }
  writeLines(lines, path, useBytes = TRUE)
}

wanted <- sprintf("^(%s).*[.]py$", paste(commandArgs(TRUE), collapse = "|"))
for (path in list.files("vignettes/source", wanted, full.names = TRUE)) record(path)
