# The plots of ebm(), sustain() and tebm(), each from the engine's table alone.

draw_timeline <- function(table) {
  # Each panel lists the events in its own order. An interval that says nothing runs off the axis.
  table$row <- top_down(paste(table$subtype, table$meaning))
  table$wait <- ifelse(table$informed | table$position == 1, "informed", "barely observed")
  reach <- min(max(table$time_upper), 2.5 * max(table$time), na.rm = TRUE)
  canvas(table, aes(.data$time, .data$row)) +
    geom_linerange(aes(xmin = .data$time - .data$sojourn * (.data$position > 1), xmax = .data$time,
                       colour = factor(.data$subtype)), linewidth = 5, alpha = 0.35) +
    geom_linerange(aes(xmin = .data$time_lower, xmax = .data$time_upper), na.rm = TRUE) +
    geom_point(aes(shape = .data$wait), size = 2, fill = "white") +
    ggplot2::scale_shape_manual("Wait", values = c(informed = 19, "barely observed" = 21)) +
    scale_y_discrete(NULL, labels = function(row) sub("^[0-9]+ ", "", row)) +
    colours_for(table$subtype) +
    ggplot2::guides(colour = "none", shape = if (all(table$wait == "informed")) "none") +
    ggplot2::coord_cartesian(xlim = c(0, reach)) +
    subtype_panels(table, ncol = 1, scales = "free_y") +
    labs(x = with_unit("Time from the first event", table),
         caption = "Dots: mean times, with 95% intervals. Bars: the wait since the event before.")
}

draw_positions <- function(table) {
  table$marker <- top_down(table$label)
  canvas(table, aes(.data$position, .data$marker)) +
    geom_tile(aes(fill = .data$key, alpha = .data$probability)) +
    geom_point(data = table[table$reported, ], shape = 21, fill = "white") +
    ggplot2::scale_alpha("Probability", range = c(0, 1), limits = c(0, 1), breaks = 1:4 / 4) +
    colours_for(table$key[order(table$level)]) +
    scale_x_continuous("Position in the order", breaks = whole, expand = c(0, 0)) +
    subtype_panels(table) +
    ggplot2::theme(panel.grid.major = ggplot2::element_blank(), legend.box = "vertical") +
    labs(y = NULL, caption = "Dots: the reported positions.")
}

draw_ties <- function(table) {
  table$probability[table$event == table$other] <- NA
  table$other <- factor(table$other, unique(table$event))
  canvas(table, aes(.data$other, top_down(.data$meaning), fill = .data$probability)) +
    geom_tile() +
    shading("Probability of a tie") +
    ggplot2::guides(x = ggplot2::guide_axis(angle = 90)) +
    subtype_panels(table) +
    labs(x = NULL, y = NULL)
}

# Panels share one scale's labels, so each writes the names of its own levels inside.
level_names <- function(table, mapping, ...) {
  named <- unique(table[table$label != "", c("marker", "value", "label")])
  ggplot2::geom_text(mapping, named, inherit.aes = FALSE, size = 2.8, ...)
}

level_note <- function(table) {
  if (any(table$label != "")) "Axes count levels from 0; their names are inside the panels."
}

draw_levels <- function(table) {
  table$panel <- in_order(table$panel)
  table$marker <- in_order(table$quantity)
  canvas(table, aes(.data$stage, .data$value, colour = .data$panel)) +
    ggplot2::geom_step(data = table[table$scale == "level", ], direction = "mid") +
    geom_line(data = table[table$scale != "level", ]) +
    level_names(table, aes(-Inf, .data$value, label = .data$label), hjust = -0.1, vjust = -0.3) +
    colours_for(table$panel) +
    scale_x_continuous("Stage", breaks = whole) +
    scale_y_continuous(paste("Expected", paste(unique(table$scale), collapse = " or ")),
                       breaks = whole, expand = ggplot2::expansion(c(0.05, 0.18))) +
    facet_wrap(vars(.data$marker), scales = "free_y") +
    labs(caption = level_note(table))
}

draw_correlations <- function(table) {
  table$correlation[table$marker == table$other] <- NA
  canvas(table, aes(in_order(.data$other), top_down(.data$marker), fill = .data$correlation)) +
    geom_tile() +
    ggplot2::scale_fill_gradient2("Correlation", low = vermilion, high = blue, limits = c(-1, 1),
                                  na.value = "grey86") +
    ggplot2::guides(x = ggplot2::guide_axis(angle = 90)) +
    labs(x = NULL, y = NULL, caption = "Blue: worse than expected together, within a stage.")
}

with_counts <- function(table) {
  totals <- stats::ave(table$subjects, table$diagnosis, FUN = sum)
  paste0(table$diagnosis, " (n = ", totals, ")")
}

draw_stages <- function(table) {
  table$group <- in_order(with_counts(table))
  note <- if (any(table$pooled)) "Counts under 5 are added to the nearest stage"
  canvas(table, aes(.data$stage, .data$share, fill = .data$subtype)) +
    geom_col(width = 0.85) +
    (if (all(table$subtype == "")) ggplot2::scale_fill_manual(values = blue, guide = "none")
     else colours_for(table$subtype, grey = "no subtype")) +
    scale_x_continuous("Stage at the first visit", breaks = whole) +
    scale_y_continuous("Share of subjects", labels = percent) +
    facet_wrap(vars(.data$group), ncol = 1, scales = "free_y") +
    labs(caption = note)
}

draw_subtypes <- function(table) {
  table$group <- top_down(with_counts(table))
  canvas(table, aes(.data$share, .data$group, fill = .data$subtype)) +
    geom_col(width = 0.75, orientation = "y", position = ggplot2::position_stack(reverse = TRUE)) +
    colours_for(table$subtype, grey = "no subtype") +
    scale_x_continuous("Share of subjects, at the first visit", labels = percent) +
    labs(y = NULL)
}

draw_mixtures <- function(table) {
  table$marker <- in_order(table$quantity)
  named <- level_names(table, aes(.data$value, Inf, label = .data$label), vjust = 1.2)
  dodged <- table$kind == "ordinal" & table$layer == "histogram"
  offsets <- c(controls = -0.27, others = 0, all = 0, cases = 0.27)
  table$value[dodged] <- table$value[dodged] + offsets[table$group[dodged]]
  table$width[dodged] <- 0.27
  layer <- function(name) table[table$layer == name, ]
  fills <- c(controls = blue, cases = vermilion, others = "grey55", all = "grey55")
  canvas(table, aes(.data$value, .data$density)) +
    ggplot2::geom_rect(
      aes(xmin = .data$value - .data$width / 2, xmax = .data$value + .data$width / 2, ymin = 0,
          ymax = .data$density, fill = .data$group),
      layer("histogram"), alpha = 0.3
    ) +
    geom_line(aes(colour = .data$group), layer("fit")) +
    geom_vline(aes(xintercept = .data$value), layer("threshold"), linetype = "dotted") +
    named +
    ggplot2::scale_fill_manual(NULL, values = fills) +
    ggplot2::scale_colour_manual("Fitted", values = c(normal = blue, abnormal = vermilion)) +
    scale_y_continuous("Density", breaks = NULL, expand = ggplot2::expansion(c(0.05, 0.18))) +
    facet_wrap(vars(.data$marker), scales = "free") +
    labs(x = "Value", caption = level_note(table))
}

draw_risk <- function(table) {
  within <- with_unit(paste("Risk of advancing within", signif(table$horizon[1], 3)), table)
  canvas(table[table$subjects > 0, ], aes(.data$stage, .data$risk, fill = .data$subjects)) +
    geom_tile(width = 1, height = 0.05) +
    ggplot2::scale_fill_viridis_c("Subjects", direction = -1) +
    scale_x_continuous("Stage at the first visit", breaks = whole) +
    ggplot2::expand_limits(y = 0) +
    labs(y = within)
}

draw_subject <- function(table) {
  times <- table[table$event == table$event[1], ]
  history <- times[times$part == "history", ]
  future <- times[times$part == "forecast", ]
  canvas(times, aes(.data$time, .data$expected_stage)) +
    band(data = future, fill = blue, lower = "stage_lower", upper = "stage_upper") +
    geom_line(data = future, colour = blue) +
    geom_linerange(aes(ymin = .data$stage_lower, ymax = .data$stage_upper), history) +
    geom_point(data = history) +
    scale_y_continuous("Stage", breaks = whole) +
    labs(x = with_unit("Time", table), caption = "Visits and forecast, with 95% ranges.")
}

draw_occupancy <- function(table) {
  table$stage <- in_order(paste("Stage", table$stage))
  canvas(table, aes(.data$time, .data$expected)) +
    band(fill = blue) +
    geom_line(colour = blue) +
    geom_point(aes(y = .data$observed)) +
    scale_y_continuous("Share of visits", labels = percent) +
    facet_wrap(vars(.data$stage)) +
    labs(x = with_unit("Time since the first visit", table),
         caption = "Dots: observed. Line and band: expected, with its 95% range.")
}

draw_missingness <- function(table) {
  canvas(table, aes(.data$stage, top_down(.data$marker), fill = .data$missing)) +
    geom_tile() +
    shading("Share missing") +
    scale_x_continuous("Stage", breaks = whole, expand = c(0, 0)) +
    labs(y = NULL)
}

draw_trace <- function(table) {
  canvas(table, aes(.data$step, .data$value, colour = factor(.data$chain))) +
    geom_line(linewidth = 0.3, alpha = 0.8) +
    colours_for(table$chain, "Chain") +
    labs(x = "Step of the sampler", y = "Log-likelihood, less the highest")
}
