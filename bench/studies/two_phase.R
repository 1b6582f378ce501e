# Reads a cohort with a column `drawn` for each sample, and prints the standard errors of survey::calibrate.
suppressMessages(library(survey))
arguments <- commandArgs(TRUE)
cohort <- read.csv(arguments[1])
source_model <- glm(as.formula(arguments[3]), binomial, cohort)
cohort$influence <- model.matrix(source_model) * residuals(source_model, "response")
cohort$id <- seq_len(nrow(cohort))
for (column in grep("^drawn", names(cohort), value = TRUE)) {
  cohort$chosen <- cohort[[column]] == 1
  phases <- twophase(list(~id, ~id), strata = list(NULL, ~y), subset = ~chosen, data = cohort, method = "approx")
  calibrated <- calibrate(phases, phase = 2, ~ factor(y) + influence)
  fit <- svyglm(as.formula(arguments[2]), calibrated, family = quasibinomial())
  cat(SE(fit), "\n")
}
