# The survey package's fits, for tests/sampling/. In this folder, run: Rscript survey.R
suppressMessages(library(survey))
set.seed(1)
n <- 160
d <- data.frame(stratum = rep(1:4, each = 40), psu = sample(4, n, TRUE), w = round(exp(rnorm(n, 3, 0.6)), 1))
d$centre <- 4 * d$stratum + d$psu
d$x <- round(rnorm(n) + rnorm(20)[d$centre] / 2, 2)
d$g <- sample(c("a", "b", "c"), n, TRUE)
eta <- 0.5 * d$x + 0.4 * (d$g == "b") + rnorm(20)[d$centre] / 3
d$normal <- round(eta + rnorm(n), 2)
d$binary <- rbinom(n, 1, plogis(eta))
d$count <- rpois(n, exp(eta))

designs <- list(
  list(weights = "w"), list(cluster = "centre"), list(weights = "w", cluster = "centre"),
  list(weights = "w", strata = "stratum"), list(weights = "w", cluster = "psu", strata = "stratum")
)
models <- list(
  list("normal", "gaussian", gaussian()), list("binary", "binomial", quasibinomial()),
  list("binary", "binomial", quasibinomial("probit")), list("count", "poisson", quasipoisson())
)
named <- function(column) if (!is.null(column)) reformulate(column)
survey_of <- function(o) {
  ids <- if (is.null(o$cluster)) ~1 else named(o$cluster)
  weights <- if (is.null(o$weights)) rep(1, n) else d$w
  svydesign(ids, strata = named(o$strata), weights = weights, data = d, nest = TRUE)
}
tight <- glm.control(1e-15, 100)
values <- function(fit) list(coef = unname(coef(fit)), se = unname(SE(fit)))
fits <- list()
for (o in designs) for (m in models) {
  formula <- paste(m[[1]], "~ x + g")
  fit <- svyglm(as.formula(formula), survey_of(o), family = m[[3]], control = tight)
  fits[[length(fits) + 1]] <- c(list(formula = formula, family = m[[2]], link = m[[3]]$link, options = o), values(fit))
}
# This part of the survey misses some clusters altogether.
part <- values(svyglm(normal ~ x + g, subset(survey_of(designs[[5]]), x > 0.7)))

# All the cases of a cohort, and an eighth of the others.
size <- 2000
cohort <- data.frame(id = 1:size, x = round(rnorm(size), 2), z = rbinom(size, 1, 0.4))
cohort$marker <- round(0.3 * cohort$x + rnorm(size), 2)
cohort$y <- rbinom(size, 1, plogis(-3 + 0.6 * cohort$x + 0.5 * cohort$z + 0.5 * cohort$marker))
cohort$drawn <- cohort$y == 1 | cohort$id %in% sample(which(cohort$y == 0), sum(cohort$y == 0) / 8)
cohort$w <- 1 / ave(1 * cohort$drawn, cohort$y)
published <- glm(y ~ x + z, binomial, cohort, control = tight)
cohort[c("u0", "u1", "u2")] <- model.matrix(published) * residuals(published, "response")
phases <- twophase(list(~id, ~id), strata = list(NULL, ~y), subset = ~drawn, data = cohort)
calibrated <- calibrate(phases, phase = 2, ~ factor(y) + u0 + u1 + u2)
two_phase <- list(
  rows = cohort[cohort$drawn, c("y", "x", "z", "marker", "w")], size = size, published = values(published),
  whole = values(glm(y ~ x + z + marker, binomial, cohort)),
  calibrated = values(svyglm(y ~ x + z + marker, calibrated, family = quasibinomial()))
)
found <- list(rows = d, fits = fits, part = part, two_phase = two_phase)
jsonlite::write_json(found, "survey.json", auto_unbox = TRUE, digits = NA, dataframe = "columns")
