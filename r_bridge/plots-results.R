# The plots of outcome analyses and trials, each from the engine's table.

draw_choice <- function(table) {
  panels <- c("Held-out log-likelihood per subject", "Agreement of two disjoint halves")
  series <- list(
    "As stated" = table$difference,
    "With flexible markers" = table$flexible_difference,
    "Orders" = table$order_agreement, "Assignments" = table$assignment_agreement
  )
  each <- function(values) rep(values, each = nrow(table))
  long <- data.frame(
    table[c("n_subtypes", "chosen")], panel = each(in_order(panels[c(1, 1, 2, 2)])),
    series = each(in_order(names(series))), value = unlist(series),
    error = c(table$standard_error, table$flexible_standard_error, each(c(0, 0))), row.names = NULL
  )
  long <- long[is.finite(long$value), ]
  ringed <- long[long$chosen & long$series == names(series)[1 + any(table$flexible_decides)], ]
  scale <- data.frame(panel = in_order(panels)[2], value = 0:1)
  canvas(long, aes(.data$n_subtypes, .data$value, colour = .data$series)) +
    geom_line() +
    ggplot2::geom_pointrange(aes(ymin = .data$value - .data$error,
                                 ymax = .data$value + .data$error)) +
    ggplot2::geom_blank(aes(y = .data$value), scale, inherit.aes = FALSE) +
    geom_point(data = ringed, shape = 1, size = 7, colour = vermilion) +
    colours_for(long$series) +
    scale_x_continuous("Subtypes", breaks = table$n_subtypes) +
    facet_wrap(vars(.data$panel), scales = "free_y") +
    labs(y = NULL, caption = "Ringed: the chosen count. Log-likelihood is from the best, with SE.")
}

draw_roc <- function(table) {
  dashes <- c(stage = "solid", "stage + risk" = "dashed", none = "dotted")
  canvas(table, aes(1 - .data$specificity, .data$sensitivity, colour = .data$model)) +
    geom_abline(colour = "grey60") +
    ggplot2::geom_path(aes(linetype = .data$predictor)) +
    colours_for(table$model) +
    ggplot2::coord_equal() +
    ggplot2::scale_linetype_manual(NULL, values = dashes, breaks = names(dashes)[1:2]) +
    labs(x = "1 - specificity", y = "Sensitivity")
}

predictor_labels <- function(table) sub(", none$", "", paste0(table$model, ", ", table$predictor))

draw_calibration <- function(table) {
  table$panel <- in_order(predictor_labels(table))
  limits <- c(0, max(table$predicted, table$upper))
  canvas(table, aes(.data$predicted, .data$observed)) +
    geom_abline(colour = "grey60") +
    geom_linerange(aes(ymin = .data$lower, ymax = .data$upper), colour = blue) +
    geom_point(colour = blue, size = 2) +
    facet_wrap(vars(.data$panel)) +
    ggplot2::coord_equal(xlim = limits, ylim = limits) +
    labs(x = "Predicted risk by the horizon", y = "Observed (95% interval)")
}

measure_panels <- function() {
  titles <- c(auc = "AUC", concordance = "Concordance", brier = "Brier score",
              calibration_slope = "Calibration slope", rmse = "Root mean square error",
              mean_residual = "Mean residual")
  facet_wrap(vars(in_order(.data$measure)), scales = "free_x",
             labeller = ggplot2::as_labeller(titles))
}

draw_estimates <- function(table) {
  table <- table[!is.na(table$estimate), ]
  forest(table, predictor_labels(table), "estimate") +
    measure_panels() +
    labs(x = "Estimate (95% interval)")
}

draw_differences <- function(table) {
  first <- !duplicated(table$measure) & !is.na(table$estimate)
  table[first, c("difference", "difference_lower", "difference_upper")] <- 0
  table <- table[!is.na(table$difference), ]
  labels <- predictor_labels(table)
  forest(table, labels, "difference", "difference_lower", "difference_upper") +
    geom_vline(xintercept = 0, colour = "grey60") +
    measure_panels() +
    labs(x = paste("Difference from", labels[1], "(paired 95% interval)"))
}

draw_predictions <- function(table) {
  canvas(table, aes(.data$predicted, .data$observed)) +
    geom_abline(colour = "grey60") +
    geom_point(colour = blue, alpha = 0.5) +
    facet_wrap(vars(in_order(.data$model))) +
    labs(x = "Predicted", y = "Observed")
}

draw_hazards <- function(table) {
  forest(table, table$term, "hazard_ratio") +
    geom_vline(xintercept = 1, colour = "grey60") +
    ggplot2::scale_x_log10("Hazard ratio (95% interval)")
}

draw_survival <- function(table, result) {
  rising <- any(result$table$competing > 0)
  shares <- c("incidence", "lower", "upper")
  steps <- lapply(split(table, in_order(table$group)), function(curve) {
    heights <- rbind(0, curve[shares])[rep(seq_len(nrow(curve) + 1), each = 2), ]
    time <- c(0, rep(curve$time, each = 2), max(curve$time))
    data.frame(group = curve$group[1], time, if (rising) heights else 1 - heights)
  })
  steps <- do.call(rbind, steps)
  steps$group <- in_order(steps$group)
  canvas(steps, aes(.data$time, .data$incidence, colour = .data$group, fill = .data$group)) +
    band(na.rm = TRUE, alpha = 0.12) +
    ggplot2::geom_path() +
    colours_for(steps$group, result$by) +
    ggplot2::expand_limits(y = c(0, 1)) +
    labs(title = if (!is.na(result$p_value)) sprintf("%s: p = %.3g", result$test, result$p_value),
         x = "Time since baseline",
         y = if (rising) "Cumulative incidence" else "Share without the event")
}

draw_consistency <- function(table) {
  quantity <- gsub("_", " ", sub("earlier_", "", names(table)[1]))
  names(table)[1:2] <- c("earlier", "later")
  table$change <- ifelse(table$later < table$earlier, "Falls", "Does not fall")
  canvas(table, aes(.data$earlier, .data$later, size = .data$pairs, colour = .data$change)) +
    geom_abline(colour = "grey60") +
    geom_point(alpha = 0.7) +
    ggplot2::scale_size_area("Pairs", max_size = 10) +
    colours_for(c("Does not fall", "Falls")) +
    scale_x_continuous(paste("Earlier", quantity), breaks = whole) +
    scale_y_continuous(paste("Later", quantity), breaks = whole)
}

draw_correlation <- function(table, score) {
  table$subtype <- subtype_names(table$subtype, "No subtype")
  canvas(table, aes(.data$severity, .data$score, colour = .data$subtype)) +
    geom_point(alpha = 0.5) +
    colours_for(table$subtype, grey = "No subtype") +
    labs(x = "Severity (expected stage or disease time)", y = score)
}

draw_progressors <- function(table, response, time) {
  canvas(table, aes(.data$time, .data$value, colour = .data$group)) +
    geom_line(aes(group = .data$subject), alpha = 0.2, linewidth = 0.3) +
    geom_line(aes(y = .data$fitted), linewidth = 1.2) +
    colours_for(c("slow", "fast")) +
    labs(x = paste0("Time since baseline (", time, ")"), y = response)
}

draw_participants <- function(table) {
  part <- function(column, panel) {
    ends <- table[paste0(column, c("", "_lower", "_upper"))]
    data.frame(group = table$group, panel, stats::setNames(ends, c("value", "lower", "upper")))
  }
  both <- rbind(part("n", "Participants"), part("screened", "People to screen"))
  reach <- min(max(both$upper), 4 * table$n[1], 4e6, na.rm = TRUE)
  forest(both, both$group, "value") +
    geom_vline(xintercept = table$n[1], linetype = "dashed", colour = "grey60") +
    ggplot2::coord_cartesian(xlim = c(0, reach)) +
    facet_wrap(vars(.data$panel)) +
    labs(x = NULL, caption = "With 95% intervals. Dashed: unselected recruitment.")
}

#' Power curves
#'
#' Draws power against size, with Monte Carlo bands and a line for each effect.
#'
#' @param table,object,x A table from [trial_power()] or [assurance()].
#' @param target The power at which a line is drawn, or `NULL` for none.
#' @param ... For `autoplot()` and `plot()`: `target`.
#' @return A ggplot.
#' @examples
#' published <- pilot(slope = 1.2, slope_variance = 0.8, intercept_variance = 2,
#'                    residual_variance = 0.5)
#' plot_power(trial_power(published, n = 1:4 * 150, effect = c(0.2, 0.3), visits = 0:2))
#' @export
plot_power <- function(table, target = 0.8) {
  measure <- if ("assurance" %in% names(table)) "assurance" else "power"
  if (!all(c("n", "effect", paste0(measure, "_lower")) %in% names(table))) {
    abort("data", "plot_power() draws a table made by trial_power() or assurance().")
  }
  grouped <- "group" %in% names(table)
  table$label <- in_order(effect_labels(table))
  table$line <- if (grouped) in_order(table$group) else table$label
  table$dashes <- ifelse(table[["unproven"]] %||% FALSE, "dotted", "solid")
  canvas(table, aes(.data$n, .data[[measure]], colour = .data$line, fill = .data$line)) +
    geom_hline(yintercept = target %||% numeric(), linetype = "dashed", colour = "grey60") +
    band(lower = paste0(measure, "_lower"), upper = paste0(measure, "_upper")) +
    geom_line(aes(linetype = I(.data$dashes))) +
    geom_point(size = 1) +
    colours_for(table$line) +
    ggplot2::expand_limits(x = 0, y = c(0, 1)) +
    (if (grouped) facet_wrap(vars(.data$label))) +
    labs(x = "Participants, both arms together", y = sub("(.)", "\\U\\1", measure, perl = TRUE),
         subtitle = if (nlevels(table$line) == 1 && !grouped) levels(table$label),
         caption = if (any(table$dashes == "dotted")) "Dotted: no saving beyond chance.")
}

effect_labels <- function(table) {
  if (anyNA(table$effect)) {
    return(paste("Difference of", signif(table$difference, 3)))
  }
  paste(percent(table$effect), if ("hazard_ratio" %in% names(table)) "lower hazard" else "slowing")
}

#' @rdname plot_power
#' @export
autoplot.dpmstat_power <- function(object, ...) {
  plot_power(object, ...)
}

#' @rdname plot_power
#' @export
plot.dpmstat_power <- function(x, ...) {
  invisible(print(plot_power(x, ...)))
}
