test_that("prognosis compares with columns, and draws calibration and differences", {
  first <- load_pbc()[!duplicated(load_pbc()$id), ]
  deaths <- event_times(first, "status", subject = "id", duration = "futime", event = 2)
  model <- ebm(~ log(bili) + albumin, subject = "id", diagnosis = "stage", control = 1:2, case = 4,
               method = "classic", n_starts = 1, n_samples = 0)
  found <- prognosis(model, first, deaths, 1826, compare = c("age", "sex"), folds = 2, n_jobs = 1)
  expect_identical(found$table$model[found$table$measure == "auc"],
                   c("EBM", "age", "sex", "Mean z-score", "Cox model"))
  expect_identical(nrow(found$risks), 6L * nrow(first))
  for (kind in c("roc", "calibration", "estimates", "differences")) {
    expect_no_warning(ggplot2::ggplot_build(autoplot(found, kind)))
  }
})

test_that("a timeline has a table of subtypes, and predictions have a typicality", {
  table <- subtype_table(fitted_model("tebm"), visits())
  expect_identical(sum(table$subjects), length(unique(visits()$id)))
  expect_error(subtype_table(fitted_model("ebm"), visits()), "sustain or tebm or dpmost")
  expect_equal(mean(predict(fitted_model("tebm"), visits())$typicality, na.rm = TRUE), 0.5,
               tolerance = 0.2)
})
