# DPMSTAT_PLOTS names a folder in which to keep the pictures, to look at them.
expect_drawn <- function(.name, ...) {
  drawn <- autoplot(...)
  layers <- expect_no_warning(ggplot2::ggplot_build(drawn))$data
  expect_gt(max(vapply(layers, nrow, 0L)), 0, label = .name)
  if (nzchar(folder <- Sys.getenv("DPMSTAT_PLOTS"))) {
    ggplot2::ggsave(file.path(folder, paste0(.name, ".png")), drawn, width = 6.5, height = 4.2,
                    dpi = 80, bg = "white")
  }
}

test_that("every plot of a model is drawn", {
  timed <- fit_to("tebm", ~ b0 + zscore(b1, at = 1:2) + I(b2 > 1.5), n_subtypes = 2,
                  simultaneous = TRUE, n_samples = 2000)
  for (fit in list(timed, fitted_model("dpmost"))) {
    for (kind in names(drawings_of(fit))) {
      expect_drawn(paste(fit$model, kind), fit, kind, visits(), subject = 1)
    }
  }
  expect_drawn("ebm", fitted_model("ebm"))
  expect_drawn("ebm stages", fitted_model("ebm"), "stages")
  expect_drawn("gppm", fitted_model("gppm"))
  expect_error(autoplot(fitted_model("ebm"), "timeline"), "Choose from: positions")
})

test_that("a plot shows the engine's numbers", {
  fit <- fitted_model("tebm")
  dots <- ggplot2::layer_data(autoplot(fit), 3)
  expect_identical(dots$x[order(-dots$y)], fit$events$time)
})

test_that("every plot of an analysis is drawn", {
  fit <- fitted_model("tebm")
  converted <- conversion_times(visits(), "id", "years", "dx", to = "AD")
  folded <- function(analysis, ...) analysis(..., folds = 2, random_state = 1, n_jobs = 1)
  scores <- folded(baseline_scores, fit, visits(), keep = c("outcome", "age"))
  foretold <- folded(prognosis, list(timeline = fit), visits(), converted, horizon = 2)
  expect_drawn("roc", foretold)
  expect_drawn("estimates", foretold, "estimates")
  expect_drawn("predictions", folded(conversion_age, fit, visits(), converted, age = "age"))
  expect_drawn("cox", cox(~ severity + age, scores, converted))
  expect_drawn("survival", kaplan_meier(scores, converted))
  expect_drawn("correlation", stage_correlation(scores, "outcome"))
  expect_drawn("progressors", progressors(~outcome, visits(), scores, "id", "years", engine = "r"))
  expect_drawn("consistency", consistency(fit, visits()))
  expect_drawn("choice", choose_subtypes(fitted_model("sustain"), visits(), 2, folds = 2))
})

test_that("every plot of a trial is drawn", {
  screening <- enrich("protime", load_pbc(), log(bili) ~ years, 0.3, 0:3, "id", "years",
                      search = FALSE, n_resamples = 100, n_trials = 200, random_state = 1)
  design <- design_for(screening, "fast")
  expect_drawn("enrichment", screening, n = c(200, 600, 1200))
  expect_drawn("participants", screening, "participants")
  expect_drawn("design", design)
  expect_drawn("power", trial_power(event_pilot(0.3, 2), c(300, 900), 0.3, 0:2), target = NULL)
})

test_that("events are shown by what they mean", {
  fit <- fit_to("tebm", ~ exp(b0) + ordinal(b1, cuts = 1:2), n_samples = 0)
  meanings <- c("exp(b0) rises", "b1 rises above 1", "b1 rises above 2")
  expect_setequal(fit$events$meaning, meanings)
  expect_output(print(fit), meanings[3], fixed = TRUE)
  rows <- function(kind) ggplot2::layer_scales(autoplot(fit, kind))$y$get_labels()
  expect_setequal(rows("timeline"), meanings)
  expect_setequal(rows("positions"), c("exp(b0) rises", "b1 rises above 1, 2"))
})
