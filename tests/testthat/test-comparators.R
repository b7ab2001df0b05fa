test_that("prognosis compares with columns, and draws calibration and differences", {
  first <- load_pbc()[!duplicated(load_pbc()$id), ]
  deaths <- event_times(first, "status", subject = "id", duration = "futime", event = 2)
  model <- ebm(~ log(bili) + albumin, subject = "id", diagnosis = "stage", control = 1:2, case = 4,
               method = "classic", n_starts = 1, n_samples = 0)
  found <- prognosis(model, first, deaths, 1826, compare = c("age", "sex"), folds = 2, n_jobs = 1)
  expect_identical(found$table$model[found$table$measure == "auc"],
                   c("EBM", "age", "sex", "Mean z-score", "Cox model"))
  expect_identical(nrow(found$risks), 6L * nrow(first))
  expect_identical(glance(found)$auc, found$table$estimate[1])
  expect_identical(glance(found)$nobs, nrow(first))
  for (kind in c("roc", "calibration", "estimates", "differences")) {
    expect_no_warning(ggplot2::ggplot_build(autoplot(found, kind)))
  }
})

test_that("a timeline has a table of subtypes, and predictions have a typicality", {
  table <- subtype_table(fitted_model("tebm"), visits())
  expect_identical(sum(table$subjects), length(unique(visits()$id)))
  expect_error(subtype_table(fitted_model("ebm"), visits()), "An EBM has no subtypes: use sustain")
  expect_equal(mean(predict(fitted_model("tebm"), visits())$typicality, na.rm = TRUE), 0.5,
               tolerance = 0.2)
})

test_that("a fit with too many subtypes prints its warning first", {
  fit <- sustain(~ tau + Ab_42 + MMP10, load_csf(), n_subtypes = 3, method = "classic",
                 diagnosis = "Class", control = "Control", case = "Impaired", n_starts = 1,
                 n_samples = 0, n_jobs = 1, random_state = 0)
  expect_match(capture.output(fit)[1], "^Warning: 3 subtypes were asked for")
})
