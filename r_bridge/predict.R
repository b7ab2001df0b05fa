#' Stage and subtype of each visit
#'
#' A prediction never reads the diagnosis or, unless `retrospective`, a later visit. One row is
#' enough. A fit keeps no data, so `newdata` is always needed.
#'
#' @param object,x A fitted model.
#' @param newdata,data A data frame, one row a visit.
#' @param type `"stage"`, or `"probability"` for that of each stage and subtype.
#' @param horizon For [tebm()]: adds `risk`, the chance of advancing a stage within this time,
#'   `progression_score` and `future_stage`.
#' @param retrospective For [tebm()] and the curve models: whether to use later visits too.
#' @param stage_weights For the event models: a weight for each stage from 0, in place of the
#'   training cohort's mix of stages.
#' @param accept_scale Whether to believe every value, even data that look to be in other units and
#'   cells that look wrong.
#' @param ... For `augment()`, the arguments of `predict()`.
#' @return `predict()` gives a data frame with a row for each row of `newdata`: `stage`,
#'   `stage_probability`, `expected_stage`, `subtype`, `subtype_probability` and `n_markers`, with
#'   `disease_time` where the model has a clock. The last column, `typicality`, is the share of
#'   training subjects whose markers fit the model worse; where it is low, distrust the rest.
#'   `augment()` gives a tibble of the data and those columns, each name starting with a dot.
#' @examples
#' visits <- simulate_visits(80, binary = 3, controls = 0.5, random_state = 1)$data
#' fit <- tebm(~ b0 + b1 + b2, visits, subject = "id", time = "years", n_starts = 2,
#'             diagnosis = "dx", control = "CN", case = "AD")
#' predict(fit, head(visits), horizon = 2)
#' predict(fit, head(visits), type = "probability")
#' augment(fit, visits)
#' @importFrom stats predict
#' @export
predict.dpmstat_model <- function(object, newdata, type = c("stage", "probability"),
                                  horizon = NULL, retrospective = FALSE, stage_weights = NULL,
                                  accept_scale = FALSE, ...) {
  if (missing(newdata) || !is.data.frame(newdata)) {
    abort("data", "A fit keeps no subject's rows: give a data frame as newdata.")
  }
  name <- switch(match.arg(type), stage = "predict", probability = "predict_proba")
  table <- engine(name, given(data = newdata, .except = c("object", "newdata", "type")), object)
  structure(table, row.names = .row_names_info(newdata, 0L))
}

#' @rdname predict.dpmstat_model
#' @export
augment.dpmstat_model <- function(x, data = NULL, newdata = data, ...) {
  added <- stats::predict(x, newdata, ...)
  table <- tibble::as_tibble(newdata)
  table[paste0(".", names(added))] <- added
  table
}

#' Forecast each subject's course
#'
#' @inheritParams predict.dpmstat_model
#' @param object A fit of [tebm()], [gppm()] or [dpmost()].
#' @param data A data frame, one row a visit.
#' @param horizon Times, counted from each subject's last visit.
#' @param ... Not used.
#' @return A data frame. For [tebm()], a row for each subject, event and horizon: the `probability`
#'   that the event has happened, and the expected `wait` for it. For curve models, a row for each
#'   subject, marker and horizon: the `forecast` measurement. Both have 95% ranges.
#' @examples
#' visits <- simulate_visits(80, binary = 3, controls = 0.5, random_state = 1)$data
#' fit <- tebm(~ b0 + b1 + b2, visits, subject = "id", time = "years", n_starts = 2,
#'             diagnosis = "dx", control = "CN", case = "AD")
#' forecast(fit, visits[visits$id == 1, ], horizon = c(1, 2))
#' @export
forecast.dpmstat_model <- function(object, data, horizon, accept_scale = FALSE, ...) {
  method("forecast", object, c("tebm", "curve_model"), given(.except = "object"))
}

#' Cells that are taken to be wrong
#'
#' A value far from the cohort and from the subject's other values, such as a slipped decimal point
#' or a failed scan's zero, is treated as missing. Write `accept(x)` in the formula to believe every
#' value of `x`.
#'
#' @param model A model, fitted or not.
#' @param data A data frame, one row a visit. A fitted model judges it as `predict()` does.
#' @param training Whether to judge it as a fit does: against itself, and with each subject's later
#'   visits too. A model that is not fitted always does so.
#' @return A data frame with a row for each cell: `row`, `column`, `value` and `reason`.
#' @examples
#' model <- tebm(~ log(bili) + albumin, subject = "id", time = "years")
#' set_aside(model, load_pbc())
#' @export
set_aside <- function(model, data, training = FALSE) {
  method("set_aside", model, "model", given(.except = "model"))
}

#' Log-likelihood of new subjects
#'
#' @inheritParams predict.dpmstat_model
#' @param model A fitted model.
#' @param data A data frame, one row a visit.
#' @return `score()` gives the mean log-likelihood a subject; `score_samples()`, a data frame of
#'   each `subject` and its `log_likelihood`.
#' @examples
#' cohort <- simulate_cohort(150, binary = 3)$data
#' fit <- ebm(~ b0 + b1 + b2, cohort[1:100, ], diagnosis = "dx", control = "CN", case = "AD")
#' score(fit, cohort[101:150, ])
#' score_samples(fit, cohort[101:103, ])
#' @export
score <- function(model, data, stage_weights = NULL) {
  method("score", model, "model", given(X = data, .except = c("model", "data")))
}

#' @rdname score
#' @export
score_samples <- function(model, data, stage_weights = NULL) {
  method("score_samples", model, "model", given(X = data, .except = c("model", "data")))
}

#' Tables of a curve model
#'
#' `trajectories()` gives each subtype's curves with 95% bands, or a simulation's true curves.
#' `time_shifts()` gives the shift that turns each subject's time into disease time.
#'
#' @inheritParams score
#' @inheritParams predict.dpmstat_model
#' @param model A fit of [gppm()] or [dpmost()]; for `trajectories()`, also the result of
#'   [simulate_sigmoids()].
#' @param times Disease times, by default across the cohort's span.
#' @return A data frame.
#' @examples
#' visits <- simulate_visits(60, binary = 3, controls = 0.5, random_state = 1)$data
#' fit <- dpmost(~ b0 + b1 + b2, visits, subject = "id", time = "years", n_starts = 1)
#' trajectories(fit, times = c(-1, 1))
#' head(time_shifts(fit, visits))
#' @export
trajectories <- function(model, times = NULL) {
  method("trajectories", model, c("curve_model", "curve_simulation"), given(.except = "model"))
}

#' @rdname trajectories
#' @export
time_shifts <- function(model, data, accept_scale = FALSE) {
  method("time_shifts", model, "curve_model", given(.except = "model"))
}

#' Subtypes against a clinical label
#'
#' A subject has the last label given, and the subtype predicted at their last visit with a marker.
#' In a model with time, that draws on all their visits.
#'
#' @inheritParams score
#' @param model A fit of [sustain()], [tebm()] or [dpmost()].
#' @param label The name of a column of labels, by default the diagnosis.
#' @return A data frame with a row for each `label` and `subtype`: the number of `subjects`, and
#'   their `share` of those with that label. `subtype` is `NA` for those who have none, as at
#'   stage 0.
#' @examples
#' cohort <- simulate_cohort(200, binary = 4, subtypes = 2, random_state = 1)$data
#' fit <- sustain(~ b0 + b1 + b2 + b3, cohort, n_subtypes = 2, n_starts = 2, n_samples = 0,
#'                diagnosis = "dx", control = "CN", case = "AD")
#' subtype_table(fit, cohort)
#' @export
subtype_table <- function(model, data, label = NULL) {
  if (inherits(model, c("dpmstat_ebm", "dpmstat_gppm"))) {
    kind <- if (inherits(model, "dpmstat_ebm")) "An EBM" else "A GPPM"
    abort("data", kind, " has no subtypes: use sustain(), tebm() or dpmost().")
  }
  method("subtype_table", model, c("sustain", "tebm", "dpmost"), given(.except = "model"))
}
