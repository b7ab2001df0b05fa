#' Event-based models
#'
#' `ebm()` estimates the order in which markers turn abnormal, from one visit a subject (Firth et
#' al. 2020; Parker et al. 2022). `sustain()` finds subtypes, each with its own order (Young et al.
#' 2018). `tebm()` fits every visit, and adds the time between events (Wijeratne et al. 2023).
#'
#' @section Formulas:
#' Markers go on the left, and covariates, which are regressed out on the controls, on the right:
#' `log(tau) + mmse ~ baseline(age) + sex`. Without covariates, write `tau + mmse ~ 1` or
#' `~ tau + mmse`. A missing marker never drops a row.
#'
#' * `x`, `log(x)`, `I(x / y)`: one event, from a mixture of two Gaussians on a scale that is
#'   learned. `gmm(x)` keeps the scale as it is. `kde(x)` is the same as `x`, except that the
#'   classic method then always uses kernel densities. A column with two values is ordinal.
#' * `ordinal(x, levels =, cuts =, accuracy =)`: an event for each level above the best. `levels`,
#'   like those of an ordered factor, run from best to worst.
#' * `zscore(x, at = c(1, 2, 3), max = 5, mean =, sd =)`: an event for each threshold.
#' * `likelihood(p0, p1, ...)`: your own likelihood columns, one a level.
#' * `matches("^vol_")`: every column whose name matches, as in `zscore(matches("^vol_"))`.
#' * `baseline(age)`, on the right: the value at the subject's first visit.
#'
#' Every term takes `name =` and `worse = "higher"` or `"lower"`. Options may be R variables or
#' expressions, as in `levels = lv`. The engine reads the rest itself, and knows R's arithmetic,
#' `factor()`, `poly()`, `ns()`, `bs()` and `ifelse()`, but not your own functions.
#'
#' @param formula `markers ~ covariates`, or a list of such to give groups of markers their own
#'   covariates. Text works too.
#' @param data A data frame or tibble, one row a visit. Without it the model is left unfitted,
#'   which is all that [choose_subtypes()], [baseline_scores()], [prognosis()] and [enrich()] need.
#' @param subject,time,diagnosis Names of columns: identifiers, times or dates, and diagnoses.
#'   With `subject`, `ebm()` and `sustain()` fit each subject's first visit.
#' @param control,case The labels of controls and of cases. Other labels are simply fitted.
#' @param method `"joint"` fits all parts of the model together, with noise that markers share and,
#'   in a timeline, that lasts. `"classic"` is the paper's estimator.
#' @param simultaneous Whether events may happen together.
#' @param order Fix the order and fit the rest: `c("a", "b", "c")`, or `list("a", c("b", "c"))` for
#'   a simultaneous group. With several subtypes, a list of one such order each.
#' @param markers Another fitted event model, whose markers are reused unchanged.
#' @param fit_controls With `FALSE`, controls inform the markers only.
#' @param baseline_window Take each marker's first value within this time of the first visit.
#' @param n_subtypes The number of subtypes, which are numbered from the largest.
#' @param sojourn_prior `"pooled"` pulls each mean wait weakly toward their pooled mean; a number is
#'   the prior mean wait; `NULL` is maximum likelihood.
#' @param n_starts,n_samples Random starts of the search, and proposals of the sampler. By default
#'   a joint fit samples until its chains converge, within a budget. `n_samples = 0` gives a quick
#'   estimate, without intervals for positions.
#' @param random_state A seed. By default one is drawn from R's stream, so [set.seed()] governs.
#' @param n_jobs Cores to use; -1 is all. The result does not depend on it.
#' @param progress Whether to show a progress bar; by default, for long work at the console.
#' @return A list of class `dpmstat_model`, with the data frames `events`, `markers`, `positions`,
#'   `ties`, `correlations` and `stages`; `fractions`, `log_likelihood` and `diagnostics`; and
#'   `submodels`, the fits with fewer subtypes. `events$meaning` gives each event in the table's
#'   values, such as "grade reaches 4". `markers` has each one's `misreading` rate, the shares of
#'   its noise that are `shared` and `lasting` and, in a timeline, its `drift` after its event.
#' @seealso [predict.dpmstat_model()], [dpmstat-methods], [tidy.dpmstat_model()],
#'   [autoplot.dpmstat()], [bootstrap()], [report()]
#' @examples
#' csf <- load_csf()
#' fit <- ebm(tau + p_tau + Ab_42 + MMP10 ~ age, csf,
#'            diagnosis = "Class", control = "Control", case = "Impaired")
#' summary(fit)
#'
#' simulated <- simulate_cohort(200, zscore = 3, levels = 2, subtypes = 2)
#' sustain(simulated$formula, simulated$data, n_subtypes = 2, n_starts = 4,
#'         diagnosis = "dx", control = "CN", case = "AD")
#'
#' grades <- c(0, 0.5, 1)
#' tebm(~ log(bili) + albumin + ordinal(edema, levels = grades), load_pbc(), n_starts = 2,
#'      subject = "id", time = "years", diagnosis = "stage", control = 1:2, case = 4)
#' @export
ebm <- function(formula, data = NULL, subject = NULL, time = NULL, diagnosis = NULL,
                control = NULL, case = NULL, method = "joint", simultaneous = FALSE, order = NULL,
                markers = NULL, fit_controls = TRUE, baseline_window = NULL, n_starts = NULL,
                n_samples = NULL, random_state = NULL, n_jobs = -1, progress = NULL) {
  new_model("EBM", given(), match.call())
}

#' @rdname ebm
#' @export
sustain <- function(formula, data = NULL, subject = NULL, time = NULL, diagnosis = NULL,
                    control = NULL, case = NULL, n_subtypes = 2, method = "joint",
                    simultaneous = FALSE, order = NULL, markers = NULL, fit_controls = TRUE,
                    baseline_window = NULL, n_starts = NULL, n_samples = NULL, random_state = NULL,
                    n_jobs = -1, progress = NULL) {
  new_model("SuStaIn", given(), match.call())
}

#' @rdname ebm
#' @export
tebm <- function(formula, data = NULL, subject = NULL, time = NULL, diagnosis = NULL,
                 control = NULL, case = NULL, n_subtypes = 1, method = "joint",
                 simultaneous = FALSE, order = NULL, markers = NULL, fit_controls = TRUE,
                 sojourn_prior = "pooled", n_starts = NULL, n_samples = NULL, random_state = NULL,
                 n_jobs = -1, progress = NULL) {
  new_model("TEBM", given(), match.call())
}

#' Progression curves
#'
#' Each marker follows a monotone curve, and each subject is shifted along the disease's time axis.
#' `gppm()` fits smooth curves of no set form (Lorenzi et al. 2019). `dpmost()` fits sigmoids, each
#' of which may split into one for each subtype (Viani et al. 2024).
#'
#' @inheritParams ebm
#' @param subject,time,diagnosis Names of columns: identifiers, times or dates, and diagnoses.
#' @param time_shift `FALSE` takes `time` as the disease time.
#' @param n_starts Random starts of the search. By default they suit the model.
#' @return A list of class `dpmstat_model`. Its `events` are each marker's time of fastest change;
#'   for `dpmost()`, `markers` has each one's `split_probability`.
#' @seealso [trajectories()], [predict.dpmstat_model()], [forecast.dpmstat_model()]
#' @examples
#' simulated <- simulate_sigmoids(60, markers = 3, n_visits = 3)
#' gppm(simulated$formula, simulated$data, subject = "id", time = "years", time_shift = FALSE)
#' fit <- dpmost(simulated$formula, simulated$data, subject = "id", time = "years",
#'               time_shift = FALSE, n_starts = 2)
#' tidy(fit, "markers")
#' @export
gppm <- function(formula, data = NULL, subject = NULL, time = NULL, diagnosis = NULL,
                 control = NULL, case = NULL, method = "joint", time_shift = TRUE, n_starts = NULL,
                 random_state = NULL, n_jobs = -1, progress = NULL) {
  new_model("GPPM", given(), match.call())
}

#' @rdname gppm
#' @export
dpmost <- function(formula, data = NULL, subject = NULL, time = NULL, diagnosis = NULL,
                   control = NULL, case = NULL, n_subtypes = 2, method = "joint",
                   time_shift = TRUE, n_starts = NULL, random_state = NULL, n_jobs = -1,
                   progress = NULL) {
  new_model("DPMoSt", given(), match.call())
}

new_model <- function(model, arguments, call) {
  if (!is.null(arguments$markers) && !inherits(arguments$markers, "dpmstat_event_model")) {
    abort("data", "markers = takes a fitted event model, as in markers = other_fit.")
  }
  groups <- names(arguments) %in% c("control", "case")
  diagnoses <- if (!is.null(arguments$diagnosis)) arguments$data[[arguments$diagnosis]]
  arguments[groups] <- lapply(arguments[groups], as_labels, diagnoses)
  arguments$formula <- sub(" ~ 1$", "", formula_text(arguments$formula, arguments$data))
  with_call(engine("new_model", c(model = model, arguments)), call)
}

# The engine sees a fully labelled column as its labels, so codes that name groups must follow.
as_labels <- function(codes, column) {
  labels <- if (inherits(column, "haven_labelled")) attr(column, "labels", exact = TRUE)
  if (is.null(labels) || !all(codes %in% labels)) {
    return(codes)
  }
  seen <- engine("identity", list(value = list2DF(list(column = column))))$column
  if (is.factor(seen)) names(labels)[match(codes, labels)] else codes
}

# Gives a model what update() needs: the user's call or, failing that, one made of its settings.
# Values that do.call() put into the call are left out, so that the fit holds no subject's rows.
with_call <- function(model, call = NULL) {
  if (!is.language(model$formula) && !is.list(model$formula)) {
    model$formula <- as_formula(model$formula)
  }
  arguments <- if (is.null(call)) changed_settings(model) else as.list(call)[-1]
  arguments <- Filter(Negate(is.data.frame), arguments[names(arguments) != "formula"])
  formulas <- lapply(c(model$formula), function(one) `attributes<-`(one, NULL))
  formula <- if (length(formulas) == 1) formulas[[1]] else as.call(c(quote(list), formulas))
  model$call <- as.call(c(as.name(model$model), formula = formula, arguments))
  model
}

changed_settings <- function(model) {
  defaults <- formals(get(model$model, topenv()))
  is_default <- function(name) isTRUE(all.equal(model$settings[[name]], eval(defaults[[name]])))
  changed <- model$settings[Filter(Negate(is_default), setdiff(names(model$settings), "formula"))]
  replace(changed, names(changed) == "markers", list(quote(other_fit)))
}

#' Intervals from resampled subjects
#'
#' Refits everything on resampled subjects, and takes intervals and `positions` from those fits.
#'
#' @param model A fitted model.
#' @param data The data frame that it was fitted on.
#' @param n_resamples How many resamples to fit.
#' @param checkpoint A folder in which finished work is kept, so that an interrupted run goes on
#'   from where it stopped. That needs the same seed.
#' @return The model, with the new intervals.
#' @examples
#' cohort <- simulate_cohort(100, binary = 3)$data
#' fit <- ebm(~ b0 + b1 + b2, cohort, diagnosis = "dx", control = "CN", case = "AD", n_jobs = 1)
#' confint(bootstrap(fit, cohort, n_resamples = 5))
#' @export
bootstrap <- function(model, data, n_resamples = 100, checkpoint = NULL) {
  with_call(method("bootstrap", model, "model", given(.except = "model")), model$call)
}

#' Choose the number of subtypes
#'
#' Compares 1 to `max_subtypes` subtypes on held-out subjects, and chooses the smallest count that
#' no other beats by two standard errors. A choice of several is tried again with the markers
#' described flexibly, since a subtype can make up for markers that fit badly.
#'
#' @inheritParams bootstrap
#' @param model From [sustain()], [tebm()] or [dpmost()], fitted or not. Its seed and cores apply.
#' @param data A data frame, one row a visit.
#' @param max_subtypes The largest count to try.
#' @param folds Folds of subjects.
#' @return A list with `best`, a count, and `table`, the criteria for each count. Its
#'   `order_agreement` and `assignment_agreement` compare two disjoint halves of the subjects.
#' @examples
#' simulated <- simulate_cohort(200, zscore = 3, levels = 2, subtypes = 2)
#' model <- sustain(simulated$formula, diagnosis = "dx", control = "CN", case = "AD",
#'                  n_starts = 2, n_jobs = 1)
#' choose_subtypes(model, simulated$data, max_subtypes = 3, folds = 2)
#' @export
choose_subtypes <- function(model, data, max_subtypes = 4, folds = 4, checkpoint = NULL) {
  engine("choose_subtypes", given())
}
