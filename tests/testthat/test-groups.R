test_that("compare_groups finds two orders, and prints, tidies and draws them", {
  cohort <- simulate_cohort(300, binary = 4, subtypes = 2, random_state = 1)$data
  cohort$arm <- factor(c("treated", "placebo")[cohort$true_subtype], c("treated", "placebo"))
  model <- ebm(~ b0 + b1 + b2 + b3, diagnosis = "dx", control = "CN", case = "AD", n_samples = 0)
  found <- compare_groups(model, cohort, by = "arm", n_permutations = 199)
  expect_equal(found$p_value, 1 / 200)
  expect_identical(found$groups$group, c("treated", "placebo"))
  expect_output(print(found), "The groups differ in the order of events")
  expect_identical(tidy(found)$position_placebo, found$table$position_placebo)
  expect_identical(glance(found)$p_value, found$p_value)
  points <- ggplot2::layer_data(autoplot(found), 2)
  expect_equal(points$x[order(-points$y)],
               c(rbind(found$table$position_treated, found$table$position_placebo)))
  expect_match(autoplot(found)$labels$title, "differ: p = 0.005")
  cohort$treated <- cohort$arm == "treated"
  found <- compare_groups(model, cohort, "treated", n_permutations = 99, random_state = 1,
                          n_jobs = 1)
  expect_identical(found$groups$group, c("FALSE", "TRUE"))
  expect_setequal(stats::na.omit(c(found$table$earliest_in, found$table$latest_in)),
                  found$orders$group)
  expect_length(found$table$position_TRUE, 4)
  expect_error(compare_groups(model, cohort, by = "site"), "no column 'site'")
})
