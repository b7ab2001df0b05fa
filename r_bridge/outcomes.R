#' Each subject's time to an outcome
#'
#' `conversion_times()` derives conversion, such as from MCI to AD, from the diagnosis at each
#' visit; others are censored at their last labelled visit. `event_times()` reads a time and a
#' status column, each with one value a subject. Subjects who are not at risk, or have no follow-up,
#' are left out; a message counts them by reason.
#'
#' @param data A data frame, one row a visit.
#' @param subject,time,diagnosis,status Names of columns.
#' @param to,start The labels that count as converted, and those needed at the first visit.
#' @param competing The labels, or values of `status`, of a competing event such as death.
#' @param death The name of a column of times of death, on the clock of the visits.
#' @param duration,end The name of a column: either time from the first visit, or a time or date on
#'   the clock of `time`.
#' @param event The values of `status` that are the event. ADaM's `CNSR` needs none: 0 is the event,
#'   and any positive value censors. Nor does a status of 0 and 1, unless its name, like `censored`
#'   or `alive`, leaves the direction in doubt.
#' @param keep_time_zero Whether to keep subjects whose follow-up ends at time 0, such as by death
#'   on the day of entry. By default they are left out, since 0 is also how tables mark those who
#'   had the event before they entered.
#' @return A data frame, a row a subject: `subject`, `time` since the first visit, `event` and
#'   `competing`. Its attribute `left_out` holds the counts, which later analyses report too.
#' @examples
#' visits <- simulate_visits(50, binary = 3, controls = 0.5, random_state = 1)$data
#' head(conversion_times(visits, subject = "id", time = "years", diagnosis = "dx", to = "AD"))
#' head(event_times(load_pbc(), status = "status", subject = "id", time = "day",
#'                  duration = "futime", event = 2, competing = 1))
#' @export
conversion_times <- function(data, subject, time, diagnosis, to, start = NULL, competing = NULL,
                             death = NULL) {
  arguments <- given()
  with_exclusions_told(engine("conversion_times", arguments))
}

#' @rdname conversion_times
#' @export
event_times <- function(data, status, subject = NULL, time = NULL, duration = NULL, end = NULL,
                        event = NULL, competing = NULL, keep_time_zero = FALSE) {
  arguments <- given()
  with_exclusions_told(engine("event_times", arguments))
}

with_exclusions_told <- function(outcome) {
  counts <- attr(outcome, "left_out")
  if (length(counts) > 0) {
    message(paste0("Left out, ", names(counts), ": ", counts, collapse = "\n"))
  }
  outcome
}

#' Held-out scores at the first visit
#'
#' Scores each subject's first visit with the model refitted on the other folds' subjects.
#'
#' @inheritParams choose_subtypes
#' @inheritParams ebm
#' @param model A model, fitted or not.
#' @param horizon The time over which `risk` runs, by default the median time between visits.
#'   One beyond all follow-up visits is refused.
#' @param keep Names of columns whose values at the first visit are added.
#' @param engine What runs the regressions: `"r"` is this session's [lm()], survival and lme4.
#'   `"statsmodels"`, which is built in, gives the same estimates.
#' @return A data frame, a row a subject: `subject`, `fold`, `stage`, `severity` (the expected stage
#'   or disease time), `disease_time`, `subtype`, `risk`, `n_markers` and the columns kept.
#' @seealso [cox()], [stage_correlation()]
#' @examples
#' visits <- simulate_visits(80, binary = 3, controls = 0.5, random_state = 1)$data
#' model <- tebm(~ b0 + b1 + b2, subject = "id", time = "years", n_starts = 2,
#'               diagnosis = "dx", control = "CN", case = "AD")
#' head(baseline_scores(model, visits, keep = "outcome", folds = 2, n_jobs = 1))
#' @export
baseline_scores <- function(model, data, horizon = NULL, keep = NULL, folds = 5,
                            engine = "statsmodels", random_state = NULL, n_jobs = -1,
                            progress = NULL, checkpoint = NULL) {
  engine("baseline_scores", given())
}

#' How well models foretell an outcome
#'
#' All models are refitted on the same folds, and judged on the subjects that they did not see.
#'
#' * `prognosis()`: how well the stage at the first visit, alone and with risk, tells who has the
#'   event by `horizon`, allowing for censoring: AUC, concordance, Brier score and calibration
#'   slope. Beside it stand the mean z-score of the first model's markers, a ridge Cox model on its
#'   markers and covariates, and each column in `compare`.
#' * `conversion_age()`: how well stage and age predict converters' age at conversion.
#' * `time_to_event()`: converters' observed times against the model's time until `events`.
#'
#' @inheritParams baseline_scores
#' @param models A model, or a list of models, which may be named.
#' @param outcome From [conversion_times()] or [event_times()].
#' @param horizon The time by which the event counts, within the outcome's follow-up.
#' @param compare Names of columns, such as age or a clinical score, whose values at the first visit
#'   are further comparators. Subjects who lack one are left out of every row.
#' @param age The name of a column of ages in years.
#' @param time_unit `"days"`, `"weeks"`, `"months"` or `"years"`. Needed unless times are dates or
#'   `age` advances from visit to visit.
#' @param events Names of events, or of markers for all of theirs.
#' @return A list with `table`, each measure with its 95% interval and its paired difference from
#'   the first row; `subjects`; and `left_out`, the others counted by reason. `prognosis()` adds
#'   `risks`, every row's held-out predictions.
#' @examples
#' visits <- simulate_visits(150, binary = 3, controls = 0.5, random_state = 1)$data
#' visits$age <- 60 + visits$id %% 20 + visits$years
#' converted <- conversion_times(visits, "id", "years", "dx", to = "AD")
#' model <- tebm(~ b0 + b1 + b2, subject = "id", time = "years", n_starts = 2,
#'               diagnosis = "dx", control = "CN", case = "AD")
#' found <- prognosis(model, visits, converted, horizon = 2, compare = "age", folds = 2, n_jobs = 1)
#' found
#' plot(found, "calibration")
#' conversion_age(model, visits, converted, age = "age", folds = 2, n_jobs = 1)
#' time_to_event(model, visits, converted, events = c("b0", "b1"), folds = 2, n_jobs = 1)
#' @export
prognosis <- function(models, data, outcome, horizon, compare = NULL, folds = 5,
                      engine = "statsmodels", random_state = NULL, n_jobs = -1, progress = NULL,
                      checkpoint = NULL) {
  engine("prognosis", given())
}

#' @rdname prognosis
#' @export
conversion_age <- function(models, data, outcome, age, time_unit = NULL, folds = 5,
                           engine = "statsmodels", random_state = NULL, n_jobs = -1,
                           progress = NULL, checkpoint = NULL) {
  engine("conversion_age", given())
}

#' @rdname prognosis
#' @export
time_to_event <- function(models, data, outcome, events, folds = 5, engine = "statsmodels",
                          random_state = NULL, n_jobs = -1, progress = NULL, checkpoint = NULL) {
  engine("time_to_event", given())
}

#' Survival by stage and subtype
#'
#' `cox()` fits proportional hazards with Efron's ties; a competing event censors. `kaplan_meier()`
#' gives each group's course and the log-rank test or, with competing events, its cumulative
#' incidence and Gray's (1988) test.
#'
#' @inheritParams prognosis
#' @param formula A right side, such as `~ severity + subtype + age`.
#' @param scores A data frame with a row a subject, as from [baseline_scores()].
#' @param subject The name of its column of identifiers.
#' @param by The name of the column that makes the groups.
#' @param cuts The upper ends of all groups but the last. By default a column of more than six
#'   numbers is cut into thirds.
#' @return A list with `table`: hazard ratios, or each group's events and median time; `p_value`;
#'   and `left_out`, subjects counted by reason. `kaplan_meier()` names its test in `test`.
#' @examples
#' visits <- simulate_visits(100, binary = 3, controls = 0.5, random_state = 1)$data
#' converted <- conversion_times(visits, "id", "years", "dx", to = "AD")
#' model <- tebm(~ b0 + b1 + b2, subject = "id", time = "years", n_starts = 2,
#'               diagnosis = "dx", control = "CN", case = "AD")
#' scores <- baseline_scores(model, visits, folds = 2, n_jobs = 1)
#' cox(~severity, scores, converted)
#' kaplan_meier(scores, converted, by = "stage")
#' @export
cox <- function(formula, scores, outcome, subject = "subject", engine = "statsmodels") {
  text <- formula_text(formula, scores)
  one_sided <- inherits(formula, "formula") && length(formula) == 2
  engine("cox", given(formula = if (one_sided) paste("~", text) else text))
}

#' @rdname cox
#' @export
kaplan_meier <- function(scores, outcome, by = "stage", cuts = NULL, subject = "subject") {
  engine("kaplan_meier", given())
}

#' Check stages against the clinic
#'
#' * `stage_correlation()`: severity against a clinical score, overall and within subtypes.
#' * `progressors()`: whether subjects whose `by` is above `cut` then change faster, by the mixed
#'   model `measure ~ time * fast + (time | subject)`.
#' * `consistency()`: how often a subject's visits agree with a disease that only advances.
#'
#' @inheritParams baseline_scores
#' @param model A fitted model.
#' @param scores From [baseline_scores()].
#' @param score The name of a column that `baseline_scores(keep =)` kept.
#' @param formula The measure, with any covariates: `~ cdrsb` or `cdrsb ~ sex`.
#' @param subject,time Names of columns of `data`.
#' @param by,cut A column of `scores`, and the value that divides it, by default its mean.
#' @param use_baseline Whether to fit the first visit too. It chose the groups, so leave it out if
#'   the measure is a marker.
#' @return A list with `table`, the estimates with their 95% intervals.
#' @examples
#' visits <- simulate_visits(80, binary = 3, controls = 0.5, random_state = 1)$data
#' fit <- tebm(~ b0 + b1 + b2, visits, subject = "id", time = "years", n_starts = 2,
#'             diagnosis = "dx", control = "CN", case = "AD")
#' scores <- baseline_scores(fit, visits, keep = "outcome", folds = 2, n_jobs = 1)
#' stage_correlation(scores, "outcome")
#' progressors(~outcome, visits, scores, subject = "id", time = "years")
#' consistency(fit, visits)
#' @export
stage_correlation <- function(scores, score) {
  engine("stage_correlation", given())
}

#' @rdname stage_correlation
#' @export
progressors <- function(formula, data, scores, subject, time, by = "risk", cut = NULL,
                        use_baseline = FALSE, engine = "statsmodels") {
  engine("progressors", given(formula = formula_text(formula, data)))
}

#' @rdname stage_correlation
#' @export
consistency <- function(model, data) {
  engine("consistency", given())
}
