test_that("the usual methods agree with the tables", {
  for (model in models) {
    fit <- fitted_model(model)
    scale <- if (model %in% c("ebm", "sustain")) "position" else "time"
    expect_equal(unname(coef(fit)), tidy(fit)[[scale]])
    expect_false(anyDuplicated(names(coef(fit))) > 0)
    expect_equal(unname(confint(fit)[, "97.5 %"]), tidy(fit)[[paste0(scale, "_upper")]])
    expect_identical(rownames(confint(fit, 2)), names(coef(fit))[2])
    expect_identical(nobs(fit), 120L)
    expect_equal(as.numeric(logLik(fit)), 120 * score(fit, visits()), tolerance = 1e-6)
    expect_identical(glance(fit)$logLik, fit$log_likelihood)
    expect_identical(augment(fit, visits())$.subtype, predict(fit, visits())$subtype)
    expect_output(print(fit), paste0(model, "(formula = b0 + b1 + b2 ~ 1"), fixed = TRUE)
    expect_output(print(summary(fit)), "Markers")
  }
  expect_error(confint(fit, level = 0.9), class = "dpmstat_data_error")
})

test_that("a model gives its markers' noise", {
  fit <- fitted_model("ebm")
  pairs <- tidy(fit, "correlations")
  expect_named(pairs, c("marker", "other", "correlation"))
  expect_equal(pairs$correlation[pairs$marker == pairs$other], rep(1, 3))
  expect_true(all(c("misreading", "shared", "lasting") %in% names(fit$markers)))
  expect_contains(names(fitted_model("tebm")$markers), "drift")
})

test_that("predictions take their options, and name their probabilities", {
  fit <- fitted_model("tebm")
  expect_contains(names(predict(fit, visits(), horizon = 2)), "risk")
  expect_named(predict(fit, visits(), type = "probability"), paste0("stage_", 0:3))
  expect_contains(names(predict(fitted_model("sustain"), visits(), "prob")), "subtype_2_stage_3")
  last_only <- predict(fitted_model("ebm"), visits(), stage_weights = c(0, 0, 0, 1))
  expect_true(all(last_only$stage == 3, na.rm = TRUE))
  expect_identical(nrow(forecast(fit, visits(), horizon = 1:2)), 120L * 3L * 2L)
  expect_identical(score_samples(fit, visits())$subject, 1:120)
})

test_that("update() changes arguments and either side of the formula", {
  cohort <- visits()
  fit <- ebm(~ b0 + b1, cohort, "id", "years", "dx", "CN", "AD", n_samples = 0)
  changed <- update(fit, . - b0 + b2 ~ . + age, method = "classic")
  expect_identical(changed$settings[c("formula", "method")],
                   list(formula = "b1 + b2 ~ age", method = "classic"))
  expect_identical(deparse1(formula(changed)), "b1 + b2 ~ age")
  expect_s3_class(update(sustain(~ b0 + b1, diagnosis = "dx"), n_starts = 2), "dpmstat_sustain")
})

test_that("orders, reused markers and smaller fits pass between models", {
  tied <- fit_to("ebm", order = list("b2", c("b0", "b1")), simultaneous = TRUE)
  expect_identical(coef(tied), c(b2 = 1, b0 = 2, b1 = 2))
  reused <- fit_to("ebm", data = visits()[visits()$id <= 60, ], markers = fitted_model("ebm"))
  expect_identical(reused$markers$separation, fitted_model("ebm")$markers$separation)
  expect_true(all(predict(fitted_model("sustain")$submodels[[1]], visits())$subtype %in% c(1, NA)))
})

test_that("bootstrap() leaves the original as it was", {
  fit <- fitted_model("tebm")
  before <- summary(fit)$text
  expect_false(identical(confint(bootstrap(fit, visits(), 3)), confint(fit)))
  expect_identical(summary(fit)$text, before)
})

test_that("set.seed() governs unless a seed is given", {
  seeded <- function(seed, ...) {
    withr::with_seed(seed, fit_to("sustain", n_samples = 2000, ...))$positions
  }
  expect_identical(seeded(1, random_state = NULL), seeded(1, random_state = NULL))
  expect_false(identical(seeded(1, random_state = NULL), seeded(2, random_state = NULL)))
  expect_identical(seeded(1, random_state = 5), seeded(2, random_state = 5))
})

test_that("a saved fit holds no subject's rows, however it was called", {
  inside <- function(data) fit_to("ebm", b0 + b1 ~ 1, data)
  fit <- inside(transform(visits(), id = paste0("secret", id)))
  expect_length(grepRaw("secret", serialize(fit, NULL)), 0)
})

test_that("errors are classed, in R's words, and without a traceback", {
  fit <- fitted_model("ebm")
  error <- expect_error(fit_to("ebm", ~ b0 + bb1), "no column 'bb1'", class = "dpmstat_data_error")
  expect_s3_class(error, "dpmstat_error")
  expect_no_match(conditionMessage(error), "Traceback|py_last_error|DataError")
  expect_error(fit_to("ebm", ~ b0 * b1), class = "dpmstat_formula_error")
  expect_error(fit_to("ebm", simultaneous = "None"), "'None' is not valid: give TRUE or FALSE")
  expect_error(predict(fit, visits(), horizn = 1), "no argument 'horizn'")
  expect_error(ebm(~ b0, visits(), subject = visits()$id), "subject = must be one name")
  expect_error(score(fit, as.matrix(visits())), "data frame, not matrix")
  expect_error(predict(fit), class = "dpmstat_data_error")
  expect_error(predict(ebm(~ b0), visits()), "not fitted", class = "dpmstat_data_error")
  expect_error(forecast(fit, visits(), 1), "tebm or curve model")
  expect_error(read_model(tempfile()), class = "dpmstat_file_error")
  expect_error(trial_power(event_pilot(0.3, 2), 100, 0.3), "no default for 'visits'")
  infinite <- visits()[11:20, ]
  infinite$b0[3] <- Inf
  expect_error(predict(fit, infinite), "row 13 ")
})

test_that("the engine's warnings are R warnings", {
  host()
  warns <- reticulate::py_eval("lambda: __import__('warnings').warn('Try power(n=[1, 2]).')")
  package <- reticulate::import("dpmstat", convert = FALSE)
  reticulate::py_set_attr(package, "warns", warns)
  withr::defer(reticulate::py_del_attr(package, "warns"))
  expect_warning(engine("warns"), "trial_power\\(n=c\\(1, 2\\)\\)", class = "dpmstat_warning")
})

test_that("progress shows when asked for, and only then", {
  shown <- function(...) reticulate::py_capture_output(fit_to("ebm", ...))
  expect_match(shown(progress = TRUE), "Fitting")
  expect_no_match(shown(progress = FALSE), "Fitting")
})

test_that("the diagnosis names the Python and what it lacks", {
  expect_output(print(dpmstat_status()), reticulate::py_config()$python, fixed = TRUE)
  expect_true(dpmstat_status()$ok)
  local_mocked_bindings(requirements = function() {
    list(dependencies = c("numpy>=999", "pandas>=1", "absent>=1"), `requires-python` = ">=3.11")
  })
  expect_identical(dpmstat_status()$packages$ok, c(FALSE, TRUE, FALSE))
  expect_match(dpmstat_status()$problems, "pip install .numpy>=999. .absent>=1.$")
})
