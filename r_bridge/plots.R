#' Plots
#'
#' `autoplot()` returns a ggplot, `plot()` draws it, and `plot_data()` returns the numbers behind
#' it.
#'
#' @section Kinds:
#' The first that applies is the default. `"missingness"`, `"risk"` and `"occupancy"` need `data`;
#' `"subject"` and `"forecast"` need `subject` too.
#'
#' * [ebm()], [sustain()]: `"positions"`, `"ties"`, `"trajectories"`, `"stages"`, `"subtypes"`,
#'   `"mixtures"`, `"correlations"`, `"missingness"`, `"trace"`.
#' * [tebm()]: `"timeline"`, all of the above, `"risk"`, `"occupancy"` and `"subject"`.
#' * [gppm()], [dpmost()]: `"trajectories"`, `"timeline"`, `"splits"`, `"forecast"`.
#' * [prognosis()]: `"roc"`, `"calibration"`, `"estimates"`, `"differences"`.
#' * [conversion_age()], [time_to_event()]: `"predictions"`, `"estimates"`, `"differences"`.
#' * [validate()]: `"checks"`, `"calibration"`.
#' * [compare_groups()]: `"positions"` and, for a model with time, `"timeline"`.
#' * [enrich()]: `"power"`, `"participants"`.
#'
#' Other results have one plot each.
#'
#' @param object,x A fitted model, or another dpmstat result.
#' @param kind Which plot.
#' @param data For a model's plots about subjects: a data frame, one row a visit.
#' @param ... Options: `subject` and `horizon` for a model's plots; `n` and `effect` for a trial's.
#' @return A ggplot, invisibly from `plot()`; from `plot_data()`, a data frame.
#' @examples
#' fit <- ebm(~ tau + p_tau + Ab_42 + MMP10, load_csf(), diagnosis = "Class",
#'            control = "Control", case = "Impaired")
#' autoplot(fit) + ggplot2::labs(title = "Spinal fluid")
#' plot(fit, "stages")
#' head(plot_data(fit, "stages"))
#' @export
autoplot.dpmstat <- function(object, kind = NULL, data = NULL, ...) {
  table <- plot_data(object, kind, data, ...)
  drawings_of(object)[[kind %||% default_kind(object)]](table)
}

#' @rdname autoplot.dpmstat
#' @export
plot.dpmstat <- function(x, kind = NULL, data = NULL, ...) {
  drawn <- autoplot(x, kind, data, ...)
  print(drawn)
  invisible(drawn)
}

#' @rdname autoplot.dpmstat
#' @export
plot_data <- function(object, kind = NULL, data = NULL, ...) {
  if (is.null(drawings_of(object))) {
    abort("data", "There is no plot of a ", class(object)[1], ".")
  }
  engine("plot_data", given(.except = "object"), on = object)
}

default_kind <- function(object) {
  kinds <- if (inherits(object, "dpmstat_model")) engine("plot_kinds", on = object)
  (kinds %||% names(object[["pictures"]]) %||% 1)[[1]]
}

# By kind, the function that draws the engine's table.
drawings_of <- function(x) {
  families <- list(
    event_model = list(
      timeline = draw_timeline, positions = draw_positions, ties = draw_ties,
      correlations = draw_correlations,
      trajectories = draw_levels, stages = draw_stages, subtypes = draw_subtypes,
      mixtures = draw_mixtures, risk = draw_risk, subject = draw_subject,
      occupancy = draw_occupancy, missingness = draw_missingness, trace = draw_trace
    ),
    curve_model = list(
      trajectories = draw_curves, timeline = draw_fastest, splits = draw_splits,
      forecast = draw_forecast
    ),
    comparison = list(
      roc = draw_roc, calibration = draw_calibration, predictions = draw_predictions,
      estimates = draw_estimates, differences = draw_differences
    ),
    subtype_choice = list(draw_choice),
    validation = list(checks = draw_checks, calibration = draw_event_calibration),
    group_comparison = list(
      positions = function(table) draw_group_orders(table, x$by),
      timeline = function(table) draw_group_orders(table, x$by)
    ),
    cox_model = list(draw_hazards),
    kaplan_meier = list(function(table) draw_survival(table, x)),
    consistency = list(draw_consistency),
    correlation = list(function(table) draw_correlation(table, x$score)),
    progressors = list(function(table) draw_progressors(table, x$response, x$time)),
    trial_design = list(function(table) plot_power(table, x$target)),
    enrichment = list(
      power = function(table) plot_power(table, x$target), participants = draw_participants
    )
  )
  own <- intersect(paste0("dpmstat_", names(families)), class(x))
  if (length(own) > 0) families[[sub("dpmstat_", "", own[1])]]
}

#' @importFrom ggplot2 aes labs vars facet_wrap geom_col geom_line geom_linerange geom_point
#' @importFrom ggplot2 geom_ribbon geom_tile geom_hline geom_vline geom_abline
#' @importFrom ggplot2 scale_x_continuous scale_y_continuous scale_y_discrete
NULL

# Okabe and Ito's colours, as in the report.
blue <- "#0072B2"
vermilion <- "#D55E00"
okabe_ito <- c(blue, vermilion, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442", "#000000")

canvas <- function(table, mapping) {
  ggplot2::ggplot(table, mapping) +
    ggplot2::theme_minimal() +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(),
      strip.text = ggplot2::element_text(face = "bold", hjust = 0),
      panel.spacing.x = ggplot2::unit(1.2, "lines"),
      legend.position = "bottom"
    )
}

# One colour for each value, in order of appearance. Those named in `grey` take none.
colours_for <- function(values, name = NULL, grey = character()) {
  values <- levels(in_order(values))
  coloured <- setdiff(values, grey)
  fills <- stats::setNames(c(rep_len(okabe_ito, length(coloured)), rep("grey60", length(grey))),
                           c(coloured, grey))
  guide <- if (length(values) > 1) "legend" else "none"
  ggplot2::scale_colour_manual(name, values = fills, breaks = values, guide = guide,
                               aesthetics = c("colour", "fill"))
}

in_order <- function(x) if (is.factor(x)) droplevels(x) else factor(x, unique(x))

top_down <- function(x) factor(x, rev(unique(x)))

percent <- function(x) paste0(signif(100 * x, 3), "%")

whole <- function(limits) unique(round(pretty(limits, 6)))

with_unit <- function(label, table) paste0(label, " (", table$unit[1], ")")

subtype_names <- function(subtype, none) {
  in_numbers <- paste("Subtype", sort(unique(subtype)))
  droplevels(factor(ifelse(is.na(subtype), none, paste("Subtype", subtype)), c(in_numbers, none)))
}

subtype_panels <- function(table, ...) {
  if (length(unique(table$subtype)) > 1) facet_wrap(vars(in_order(.data$panel)), ...)
}

shading <- function(name) {
  list(
    ggplot2::scale_fill_gradient(name, low = "white", high = blue, limits = c(0, 1),
                                 breaks = c(0, 0.5, 1), na.value = "grey85"),
    ggplot2::theme(panel.grid.major = ggplot2::element_blank())
  )
}

band <- function(..., lower = "lower", upper = "upper", alpha = 0.2) {
  geom_ribbon(aes(ymin = .data[[lower]], ymax = .data[[upper]]), alpha = alpha, colour = NA, ...)
}

forest <- function(table, label, centre, lower = "lower", upper = "upper") {
  table$row <- top_down(label)
  canvas(table, aes(.data[[centre]], .data$row)) +
    geom_linerange(aes(xmin = .data[[lower]], xmax = .data[[upper]]), colour = blue) +
    geom_point(colour = blue, size = 2) +
    labs(y = NULL)
}
