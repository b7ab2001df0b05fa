test_that("a validation prints, tidies, draws and reaches a report", {
  simulated <- simulate_visits(150, binary = 3, controls = 0.6, random_state = 1)$data
  fit <- fit_to("tebm", data = simulated, method = "classic", n_samples = 400)
  checked <- validate(fit, simulated, folds = 2)
  expect_output(print(checked), "Validation of TEBM")
  expect_type(tidy(checked)$passed, "logical")
  expect_identical(glance(checked)$n_failed, sum(!tidy(checked)$passed))
  points <- function(...) rev(ggplot2::ggplot_build(autoplot(checked, ...))$data[1:3])[[1]]$x
  expect_equal(points(), checked$table$estimate)
  expect_equal(points("calibration"), checked$calibration$forecast)
  page <- withr::local_tempfile(fileext = ".html")
  expect_error(report(fitted_model("ebm"), page, validation = checked), "of another fit")
})
