#' Check a model against held-out subjects
#'
#' Refits the model to two disjoint halves of the subjects, and without each fold. The checks ask
#' whether the halves agree; whether held-out subjects are better explained without a common course,
#' without an order, or with another number of subtypes; whether stages rank them as well as the
#' mean z-score does; and, for a model with time, whether its forecasts from a first visit come
#' true. Print the result for what each failure means, and what to do.
#'
#' @inheritParams choose_subtypes
#' @param model Any model, fitted or not.
#' @param random_state,n_jobs The seed, and how many refits run at once; by default the model's.
#' @return A list with `table`, a row a `check` with its `estimate`, `reference` and whether it
#'   `passed`, which is `NA` if it could not be run; `calibration`, each event's forecast; and
#'   `passed`, whether all were run and passed. A cohort that cannot be fitted has the one failed
#'   check `"fit"`. `autoplot()` draws `"checks"` or `"calibration"`, and [report()] shows both.
#' @examples
#' simulated <- simulate_cohort(150, binary = 3, random_state = 0)
#' model <- ebm(simulated$formula, diagnosis = "dx", control = "CN", case = "AD",
#'              method = "classic", n_samples = 400, n_jobs = 1)
#' checked <- validate(model, simulated$data)
#' tidy(checked)
#' autoplot(checked)
#' @export
validate <- function(model, data, folds = 3, random_state = NULL, n_jobs = NULL,
                     checkpoint = NULL) {
  engine("validate", given())
}

#' @export
glance.dpmstat_validation <- function(x, ...) {
  tibble::tibble(
    passed = x$passed, n_checks = nrow(x$table), n_failed = length(x$failed),
    n_not_run = length(x$not_run), n_subjects = x$n_subjects, n_folds = x$n_folds
  )
}

draw_checks <- function(table) {
  table$row <- ""
  table$panel <- in_order(paste0(table$check, ": ", table$question))
  table$least <- pmax(table$least, table$left)
  table$most <- pmin(table$most, table$right)
  verdict_strips(table, "estimate", "reference") +
    ggplot2::geom_blank(aes(x = .data$left)) +
    ggplot2::geom_blank(aes(x = .data$right)) +
    scale_x_continuous(expand = c(0, 0)) +
    facet_wrap(vars(.data$panel), ncol = 2, scales = "free_x") +
    labs(x = NULL, caption = "Shaded: the range that passes. Line: the reference.")
}

draw_event_calibration <- function(table) {
  table$row <- top_down(table$event)
  verdict_strips(table, "forecast", "observed") +
    labs(x = "Net share of subjects who pass the event's threshold during follow-up",
         caption = "Points: forecasts from the first visit. Lines: observed. Shaded: what passes.")
}

verdict_strips <- function(table, estimate, reference) {
  verdicts <- c("Passed", "Weak pass", "Failed")
  table$verdict <- factor(ifelse(table$passed, "Passed", "Failed"), verdicts)
  table$verdict[table$weak] <- "Weak pass"
  colours <- stats::setNames(c(blue, blue, vermilion), verdicts)
  canvas(table, aes(.data[[estimate]], .data$row)) +
    geom_tile(aes(x = (.data$least + .data$most) / 2, width = .data$most - .data$least),
              height = 0.7, fill = blue, alpha = 0.15) +
    ggplot2::geom_errorbar(aes(xmin = .data[[reference]], xmax = .data[[reference]]), width = 0.7) +
    geom_point(aes(colour = .data$verdict, shape = .data$verdict), size = 3) +
    ggplot2::scale_colour_manual(NULL, values = colours) +
    ggplot2::scale_shape_manual(NULL, values = stats::setNames(c(16, 1, 17), verdicts)) +
    labs(y = NULL)
}
