#' Do groups follow one course?
#'
#' Tests whether carriers and non-carriers, or several cohorts, follow one course. The model is
#' fitted once, to everyone, and the subjects' labels are permuted among those of one diagnosis and
#' a like severity. Groups may differ in size, in how ill they are, in follow-up and in what is
#' missing. What is tested is the order of events; with time, the pace too; for curves, how far each
#' rises; and with subtypes, their shares.
#'
#' @param model A model. If it was fitted to `data`, that fit is used; otherwise a copy is fitted.
#'   A classic event model is tested by a joint fit.
#' @param data A data frame, one row a visit.
#' @param by The name of the column of groups: 2 to 12 of them, each of at least 10 subjects.
#'   Subjects with none are left out, and counted.
#' @param free_levels Whether a marker may be higher in one group by a constant, as between
#'   scanners, without that counting as another course. It costs power. By default levels are
#'   shared, unless the groups' controls differ.
#' @param n_permutations No p value is below `1 / (1 + n_permutations)`.
#' @param random_state Seeds the permutations and any fits. By default it is the model's own.
#' @param n_jobs The cores for those fits; -1 uses all. By default it is the model's own.
#' @return A list with `p_value`, for "one course serves all groups", and `p_value_free_levels`;
#'   `table`, with each event's position in each group and its adjusted p value; `tests`, by aspect
#'   of the course; `groups`; and `orders`, each group's own, with intervals. [tidy()] gives
#'   `table`. [autoplot()] draws the `"positions"` or, for a model with time, the `"timeline"`.
#' @examples
#' cohort <- simulate_cohort(300, binary = 4, subtypes = 2, random_state = 1)$data
#' model <- ebm(~ b0 + b1 + b2 + b3, diagnosis = "dx", control = "CN", case = "AD", n_samples = 0)
#' found <- compare_groups(model, cohort, by = "true_subtype")
#' found
#' tidy(found)
#' autoplot(found)
#' @export
compare_groups <- function(model, data, by, free_levels = NULL, n_permutations = 4999,
                           random_state = NULL, n_jobs = NULL) {
  engine("compare_groups", c(given(.except = "random_state"), random_state = random_state))
}

draw_group_orders <- function(table, by) {
  table$group <- in_order(table$group)
  table$panel <- paste("Subtype", table$subtype)
  # Each subtype has its own order of rows, so a row's name starts with its subtype.
  table$row <- top_down(paste0(table$subtype, ":", table$event, ifelse(table$differs, " *", "")))
  apart <- ggplot2::position_dodge(0.6)
  table$lane <- top_down(table$group)
  canvas(table, aes(.data$estimate, .data$row, colour = .data$group, group = .data$lane)) +
    geom_linerange(aes(xmin = .data$lower, xmax = .data$upper), position = apart, na.rm = TRUE) +
    geom_point(position = apart, size = 2, na.rm = TRUE) +
    colours_for(table$group, by) +
    scale_y_discrete(NULL, labels = function(row) sub("^[0-9]+:", "", row)) +
    (if (table$quantity[1] == "Position") scale_x_continuous(breaks = whole)) +
    subtype_panels(table, scales = "free_y") +
    labs(x = table$quantity[1], title = table$title[1], caption = table$caption[1])
}
