# Writes a workspace that holds a data frame among other kinds of object. Run from the project's root.
cars <- data.frame(heavy = c(0, 1, 1, 0, 1), size = c(1, 2, 3, 4, 2))
logit <- glm(heavy ~ size, binomial, cars)
logit$family <- list(linkfun = local({ make <- function(unused) function(mu) mu; make() }), base = .BaseNamespaceEnv)
long <- reformulate(paste0("x", 1:600), "y")
bytes <- as.raw(1:3)
package <- as.environment("package:stats")
suppressWarnings(save(logit, long, bytes, package, cars, file = "tests/recorded/files/workspace.RData"))
