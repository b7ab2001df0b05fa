#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' @importFrom generics forecast
#' @export
generics::forecast

#' @importFrom ggplot2 autoplot
#' @export
ggplot2::autoplot

#' The usual methods
#'
#' `summary()` gives the findings, the account of the data and the checks, for any dpmstat result.
#' `coef()` gives each event's time where the model has a clock, and otherwise its position;
#' `confint()` gives the 95% intervals of the same. `nobs()` counts subjects. `logLik()` has no
#' degrees of freedom, because an order is not a count of parameters: compare models with
#' [choose_subtypes()] or [score()], not [AIC()].
#'
#' @param object,x A fitted model; for `summary()`, any result.
#' @param parm Names or numbers of events, by default all.
#' @param level Only 0.95 is available.
#' @param formula. Changes to the formula, as in `. + albumin ~ . + sex`, or a new one.
#' @param evaluate With `FALSE`, return the new call without running it.
#' @param ... For `update()`, the arguments to change.
#' @return `summary()` gives a list that prints as text, whose `sections` each hold `facts`, a
#'   `table`, `notes` and `warnings`. The others return what their generics do.
#' @examples
#' csf <- load_csf()
#' fit <- ebm(~ tau + Ab_42 + MMP10, csf, diagnosis = "Class", control = "Control",
#'            case = "Impaired")
#' cbind(coef(fit), confint(fit))
#' logLik(fit)
#' nobs(fit)
#' update(fit, . + p_tau ~ . + age, method = "classic")
#' @name dpmstat-methods
#' @export
summary.dpmstat <- function(object, ...) {
  if (inherits(object, c("dpmstat_simulation", "dpmstat_curve_simulation"))) {
    return(summary(object$data, ...))
  }
  structure(engine("summary", on = object), class = "dpmstat_summary")
}

#' @export
print.dpmstat_summary <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' @export
print.dpmstat <- function(x, ...) {
  print(summary(x))
  invisible(x)
}

#' @rdname dpmstat-methods
#' @export
print.dpmstat_model <- function(x, ...) {
  for (alert in x[["alerts"]]) {
    writeLines(c(strwrap(paste("Warning:", alert), exdent = 2), ""))
  }
  cat("Call:", deparse(x$call, width.cutoff = 80), "", sep = "\n")
  if (is.null(x[["events"]])) {
    cat("Not fitted: no data were given.\n")
    return(invisible(x))
  }
  several <- length(x$fractions) > 1
  shown <- c(if (several) "subtype", "event", paste0(scale_of(x), c("", "_lower", "_upper")))
  print(x$events[c(shown, "meaning")], digits = 3, row.names = FALSE)
  cat("\n", x$n_subjects, " subjects; log-likelihood ", format(x$log_likelihood), sep = "")
  cat(if (several) paste0("; subtype shares ", toString(round(x$fractions, 2))), "\n", sep = "")
  cat("See summary() for the markers and the checks.\n")
  invisible(x)
}

require_fitted <- function(model) {
  if (is.null(model[["events"]])) {
    abort("data", "This model is not fitted: use update(model, data = your_data).")
  }
}

scale_of <- function(model) {
  require_fitted(model)
  if ("time" %in% names(model$events)) "time" else "position"
}

#' @rdname dpmstat-methods
#' @importFrom stats coef
#' @export
coef.dpmstat_model <- function(object, ...) {
  events <- object$events
  prefix <- if (length(object$fractions) > 1) paste0("subtype", events$subtype, ".")
  stats::setNames(as.double(events[[scale_of(object)]]), paste0(prefix, events$event))
}

#' @rdname dpmstat-methods
#' @importFrom stats confint
#' @export
confint.dpmstat_model <- function(object, parm, level = 0.95, ...) {
  ends <- object$events[paste0(scale_of(object), c("_lower", "_upper"))]
  intervals(ends, names(coef(object)), parm, level)
}

intervals <- function(ends, terms, parm, level) {
  if (!isTRUE(all.equal(level, 0.95))) {
    abort("data", "Only 95% intervals are available: leave out level =.")
  }
  ends <- matrix(as.double(unlist(ends)), ncol = 2, dimnames = list(terms, c("2.5 %", "97.5 %")))
  if (missing(parm)) ends else ends[parm, , drop = FALSE]
}

#' @rdname dpmstat-methods
#' @importFrom stats logLik
#' @export
logLik.dpmstat_model <- function(object, ...) {
  structure(object$log_likelihood, df = NA_real_, nobs = nobs(object), class = "logLik")
}

#' @rdname dpmstat-methods
#' @importFrom stats nobs
#' @export
nobs.dpmstat_model <- function(object, ...) {
  require_fitted(object)
  object$n_subjects
}

#' @rdname dpmstat-methods
#' @importFrom stats update
#' @export
update.dpmstat_model <- function(object, formula., ..., evaluate = TRUE) { # nolint: object_name.
  call <- as.list(object$call)
  if (!missing(formula.)) {
    call$formula <- updated_formula(object$formula, formula.)
  }
  changes <- match.call(expand.dots = FALSE)$...
  call[names(changes)] <- changes
  call[[1]] <- call("::", quote(dpmstat), call[[1]])
  if (evaluate) eval(as.call(call), parent.frame()) else as.call(call)
}

updated_formula <- function(old, new) {
  if (!inherits(new, "formula") || !"." %in% all.vars(new)) {
    return(new)
  }
  if (!inherits(old, "formula")) {
    return(lapply(old, function(one) updated_formula(stats::as.formula(one), new)))
  }
  updated <- stats::update.formula(old, new)
  # R leaves the left side as written; terms() is what carries out `. - marker`.
  markers <- attr(stats::terms(rlang::new_formula(NULL, updated[[2]])), "term.labels")
  rlang::new_formula(str2lang(paste(markers, collapse = " + ")), updated[[3]], environment(new))
}

#' Results as tibbles
#'
#' `tidy()` gives a result's main table, and `glance()` one row of its single numbers. Columns have
#' the names that they have everywhere in dpmstat. For [prognosis()] and its kin, `glance()` gives
#' each measure of the first model's first predictor.
#'
#' @param x A fitted model, or another dpmstat result.
#' @param what Which of a model's tables: `"events"`, `"markers"` or, for event models,
#'   `"positions"`, `"ties"`, `"correlations"` or `"stages"`.
#' @param ... Not used.
#' @return A tibble.
#' @seealso [augment.dpmstat_model()]
#' @examples
#' fit <- ebm(~ tau + Ab_42 + MMP10, load_csf(), diagnosis = "Class", control = "Control",
#'            case = "Impaired")
#' tidy(fit)
#' tidy(fit, "markers")
#' glance(fit)
#' @export
tidy.dpmstat_model <- function(x, what = "events", ...) {
  require_fitted(x)
  tables <- names(Filter(is.data.frame, unclass(x)))
  if (!isTRUE(what %in% tables)) {
    abort("data", "what = must be one of: ", toString(tables), ".")
  }
  tibble::as_tibble(x[[what]])
}

#' @rdname tidy.dpmstat_model
#' @export
tidy.dpmstat <- function(x, ...) {
  main <- intersect(c("table", "coefficients", "parameters", "events"), names(x))
  if (length(main) == 0) glance(x) else tibble::as_tibble(x[[main[1]]])
}

#' @rdname tidy.dpmstat_model
#' @export
glance.dpmstat_model <- function(x, ...) {
  tibble::tibble(
    model = x$model, nobs = nobs(x), n_visits = x$n_visits, n_markers = nrow(x$markers),
    n_subtypes = length(x$fractions), logLik = x$log_likelihood, !!!x$diagnostics
  )
}

#' @rdname tidy.dpmstat_model
#' @export
glance.dpmstat <- function(x, ...) {
  single <- Filter(function(value) is.atomic(value) && length(value) == 1, unclass(x))
  tibble::as_tibble(single[!names(single) %in% c("notes", "failures")])
}

#' @rdname tidy.dpmstat_model
#' @export
glance.dpmstat_comparison <- function(x, ...) {
  first <- x$table[!duplicated(x$table$measure), ]
  tibble::tibble(
    title = x$title, nobs = length(unique(x$subjects$subject)), model = first$model[1],
    predictor = first$predictor[1], !!!stats::setNames(first$estimate, first$measure)
  )
}

#' @export
coef.dpmstat_cox_model <- function(object, ...) {
  stats::setNames(object$table$coefficient, object$table$term)
}

#' @export
confint.dpmstat_cox_model <- function(object, parm, level = 0.95, ...) {
  intervals(log(object$table[c("lower", "upper")]), object$table$term, parm, level)
}

#' @export
coef.dpmstat_fitted_pilot <- function(object, ...) {
  stats::setNames(object$coefficients$estimate, object$coefficients$term)
}
