# Writes risks.json from R's survival package. Run from the repository's root:
#   Rscript tests/outcomes/risks.R > tests/outcomes/risks.json
library(survival)

visits <- read.csv("dpmstat/datasets/pbc.csv.gz")
first <- visits[!duplicated(visits$id), ]
first <- transform(first, a = log(bili), b = albumin - 3.5, c = (age - 50) / 10,
                   year = ceiling(futime / 365), days = futime + id / 1000)

penalised <- coxph(Surv(year, status == 2) ~ ridge(a, b, c, theta = 20, scale = FALSE), first)
causes <- coxph(Surv(days, factor(status)) ~ a + b + c, first, id = id)
states <- summary(survfit(causes, first[1:4, ]), times = 1826)$pstate

# Any risk will do. Censoring is by reverse Kaplan-Meier; no two times are tied.
risk <- plogis(first$a - 1.5)
case <- first$status == 2 & first$days <= 1826
staying <- survfit(Surv(days, status == 0) ~ 1, first)
in_view <- stepfun(staying$time, c(1, staying$surv))(pmin(first$days, 1826))
weight <- ifelse(first$status == 0 & first$days < 1826, 0, 1 / in_view)
calibrated <- glm(case ~ qlogis(risk), quasibinomial, weights = weight)
by_fold <- update(calibrated, . ~ . + factor(first$id %% 3))
highest <- first[risk > quantile(risk, 0.8), ]
observed <- summary(survfit(Surv(days, factor(status)) ~ 1, highest), times = 1826)$pstate[3]

values <- list(
  ridge_coefficients = coef(penalised),
  incidence = states[1, , 3],
  brier = mean(weight * (case - risk)^2),
  calibration_slope = coef(calibrated)[2],
  slope_within_folds = coef(by_fold)[2],
  highest_fifth = c(nrow(highest), mean(risk[first$id %in% highest$id]), observed)
)
numbers <- vapply(values, function(x) toString(sprintf("%.12g", x)), "")
cat("{", paste(sprintf('  "%s": [%s]', names(values), numbers), collapse = ",\n"), "}", sep = "\n")
