# The plots of gppm() and dpmost(), each from the engine's table alone.

draw_curves <- function(table) {
  table$marker <- in_order(table$quantity)
  table$subtype <- subtype_names(table$subtype, "Shared")
  curves <- table[table$part == "curve", ]
  points <- table[table$part == "data", ]
  measured <- if (nrow(points) > 0) {
    list(
      geom_line(aes(group = .data$series), points, colour = "grey60", alpha = 0.2, linewidth = 0.2),
      geom_point(data = points, alpha = 0.25, size = 0.5)
    )
  }
  canvas(table, aes(.data$time, .data$value, colour = .data$subtype, fill = .data$subtype)) +
    measured +
    band(data = curves) +
    geom_line(data = curves, linewidth = 0.8) +
    colours_for(table$subtype, grey = "Shared") +
    facet_wrap(vars(.data$marker), scales = "free_y") +
    labs(x = with_unit("Disease time", table), y = NULL)
}

draw_fastest <- function(table) {
  table$subtype <- subtype_names(table$subtype, "Shared")
  canvas(table, aes(.data$time, top_down(.data$meaning), colour = .data$subtype)) +
    ggplot2::geom_pointrange(aes(xmin = .data$time_lower, xmax = .data$time_upper), na.rm = TRUE,
                             orientation = "y", position = ggplot2::position_dodge(0.4)) +
    colours_for(table$subtype) +
    labs(x = with_unit("Disease time of fastest change", table), y = NULL)
}

draw_splits <- function(table) {
  canvas(table, aes(.data$split_probability, top_down(.data$marker), fill = .data$split)) +
    geom_col(width = 0.65, orientation = "y") +
    ggplot2::geom_text(aes(label = sprintf("%.2f", .data$split_probability)), hjust = -0.2) +
    geom_vline(xintercept = 0.5, linetype = "dotted") +
    ggplot2::scale_fill_manual(values = c("TRUE" = blue, "FALSE" = "grey60"), guide = "none") +
    ggplot2::expand_limits(x = c(0, 1.05)) +
    labs(x = "Probability that the marker's trajectory splits by subtype", y = NULL)
}

draw_forecast <- function(table) {
  table$marker <- in_order(table$quantity)
  ahead <- table[table$part == "forecast", ]
  canvas(table, aes(.data$time, .data$value)) +
    band(data = ahead, fill = blue) +
    geom_line(data = ahead, colour = blue) +
    geom_point(data = table[table$part == "data", ]) +
    facet_wrap(vars(.data$marker), scales = "free_y") +
    labs(x = with_unit("Time", table), y = NULL,
         caption = "Measurements, and the forecast with its 95% range.")
}
