# R's model matrices, for tests/data/test_against_r.py. In this folder, run: Rscript formulas.R
library(splines)
set.seed(1)
n <- 24
d <- data.frame(
  a = round(runif(n, 20, 80)), b = round(runif(n, 1, 5), 1), z = round(rnorm(n), 1), k = rep(1:3, each = 8),
  s = rep(c("p", "q", "r"), 8), t = rep(c("u", "v"), 12), flag = runif(n) < 0.5
)

# These carry all their constants, so an External may use them too.
fixed <- c(
  "a * s", "s * t", "s:t", "0 + s:t", "a:s", "s - 1", "-1 + s + t", "a + 0 + 1", "a - 0", "s * t - t:s",
  "(a + b + t)^2", "(a + b + z)^3 - a:b", "a:(b + z)^2", "s / a", "s / t", "(a + b) / z", "a / (b + z)", "a / b / z",
  "a * b / z", "a / b * z", "a:b / z",
  "a %in% s", "s + t %in% s", "a %in% b", "(a + b) %in% z", "a %in% (b + z)", "a * b %in% z", "a %in% b * z",
  "a %in% b:z + b", "a %in% b %in% z", "a / b %in% z", "(a %in% (b + z)^2) + z",
  "I(a + b) + I(a - z) + I(a * b) + I(a / b) + I(b^2)", "I(-b^2) + I(2^-b) + I(b^2^0.5) + I(a / b^2 * z)",
  "I(a > 50) + I(k >= 2) + I(z < 0) + I(b <= 3)", "I(k == 2) + I(s != 'q') + I(flag == TRUE)",
  "I((a > 50) + (b > 3)) + I((a > 50) - flag) + I((z > 0) * (b > 3))",
  "I((a > 50) & (b > 3)) + I((a > 50) | flag) + I((k - 1) & (k - 2))", "flag * a",
  "abs(z) + cos(a) + sin(a) + exp(z) + floor(z) + sqrt(a)", "log(a) + log10(b) + log1p(b) + log2(k)",
  "log(a, 10) + log(b, base = 2)", "pmax(a, 50) + pmin(b, z + 3)", "scale(a, center = 50, scale = 10)",
  "factor(k) + as.factor(t)", "factor(k, levels = c(3, 1, 2))", "relevel(factor(s), ref = 'q')",
  "relevel(factor(k), 2)", "factor(relevel(factor(s), 'q'), levels = c('r', 'q', 'p'))",
  "poly(b, 3, raw = TRUE)", "poly(b, degree = 2, raw = T)",
  "bs(a, knots = c(60, 40), Boundary.knots = c(18, 82))", "bs(a, knots = 50, Boundary.knots = c(82, 18))",
  "bs(a, knots = c(40, 60), degree = 1, Boundary.knots = c(18, 82))",
  "0 + bs(a, knots = 50, intercept = T, Boundary.knots = c(18, 82))"
)
learnt <- c(
  "poly(a, 3)", "scale(a) + scale(b, scale = F) + scale(z, center = FALSE)", "bs(a, df = 5)", "bs(a, 4)",
  "bs(a, knots = 50)", "bs(a, knots = c(60, 40), degree = 2)", "bs(sqrt(a), df = 4)",
  "bs(a, knots = quantile(a, c(0.6, 0.3)))", "log(a, 3) + log(a, b + 1)",
  "I((a - mean(a)) / sd(a)) + I((z - min(z))^2 / var(z))", "I(a > median(a)) + pmin(b, quantile(b, 0.9))",
  "I(a / max(a)) + I(b / sum(b)) + I(min(z)^2 * z)", "I((a > mean(a)) + (b > 3))", "I((a > 50) + flag + scale(z))",
  "poly(a - mean(a), 2, raw = TRUE)", "pmax(b, k, z + 3) + pmin(b, k, 2) + round(b)"
)

text <- function(x) paste0('"', gsub('"', '\\\\"', x), '"')
list_of <- function(x) paste0("[", paste(x, collapse = ","), "]")
values <- function(x) list_of(if (is.character(x)) text(x) else tolower(as.character(x)))
case <- function(right) {
  x <- model.matrix(as.formula(paste("~", right)), d)
  sprintf('{"formula":%s,"external":%s,"names":%s,"columns":%s}', text(right), tolower(right %in% fixed),
          values(colnames(x)), list_of(apply(signif(x, 10), 2, values)))
}
writeLines(c(
  sprintf('{"made_by":%s,', text(R.version.string)),
  sprintf('"data":{%s},', paste0(text(names(d)), ":", sapply(d, values), collapse = ",")),
  '"cases":[', paste(sapply(c(fixed, learnt), case), collapse = ",\n"), "]}"
), "formulas.json")
