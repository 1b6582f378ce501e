# The reference for tests/test_pooling.py. From the repository's root: Rscript tests/cases/pooling.R
people <- read.csv("src/borrowfit/datasets/nhanes.csv")[1:300, ]
fits <- lapply(1:5, function(i) {
  people$waist[1:100] <- people$waist[100 + (0:99 + 17 * i) %% 200 + 1]
  glm(diabetes ~ age + waist, binomial, people, control = list(epsilon = 1e-14))
})
pooled <- mitools::MIcombine(fits)
table <- list(estimate = coef(pooled), se = sqrt(diag(vcov(pooled))), df = pooled$df, fmi = pooled$missinfo)
jsonlite::write_json(table, "tests/cases/pooling.json", digits = 10, pretty = TRUE)
