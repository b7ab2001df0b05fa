# CPU seconds of each feature from R, on the cohorts of features.py, as a Markdown table.
# With the package installed: Rscript benchmarks/features.R 200 1500
library(dpmstat)

cpu <- function(work) sum(system.time(work)[c("user.self", "sys.self")])

fit <- function(family, sim, ...) {
  do.call(family, c(list(sim$formula, sim$data), sim$roles, n_jobs = 1, random_state = 0, ...))
}

uses <- function(family, sim) {
  c(
    "fit, classic" = cpu(fit(family, sim, method = "classic")),
    "fit, joint" = cpu(model <- fit(family, sim)),
    predict = cpu(predict(model, sim$data))
  )
}

files <- function(model, data) {
  paths <- tempfile(fileext = c(".csv", ".dpm", ".html", ".png"))
  c(
    write_cohort = cpu(write_cohort(data, paths[1])),
    read_cohort = cpu(read_cohort(paths[1])),
    set_aside = cpu(set_aside(model, data)),
    write_model = cpu(write_model(model, paths[2])),
    read_model = cpu(read_model(paths[2])),
    summary = cpu(format(summary(model))),
    report = cpu(report(model, paths[3], data)),
    autoplot = cpu(ggplot2::ggsave(paths[4], autoplot(model), width = 7, height = 4))
  )
}

outcomes <- function(model, data) {
  c(
    conversion_times = cpu(ends <- conversion_times(data, "id", "years", "dx", to = "AD")),
    baseline_scores = cpu(scores <- baseline_scores(model, data, keep = "outcome", n_jobs = 1)),
    prognosis = cpu(prognosis(model, data, ends, horizon = 2, n_jobs = 1)),
    cox = cpu(cox(~severity, scores, ends)),
    kaplan_meier = cpu(kaplan_meier(scores, ends)),
    progressors = cpu(progressors("outcome", data, scores, "id", "years")),
    consistency = cpu(consistency(model, data))
  )
}

trials <- function(model, data) {
  c(
    fit_pilot = cpu(pilot <- fit_pilot(outcome ~ years, data, "id", engine = "fast")),
    trial_power = cpu(trial_power(pilot, 800, 0.3, visits = 0:2, dropout = 0.1)),
    sample_size = cpu(sample_size(pilot, 0.3, visits = 0:2, dropout = 0.1)),
    assurance = cpu(assurance(pilot, 800, 0.3, visits = 0:2, dropout = 0.1)),
    enrich = cpu(enrich(model, data, outcome ~ years, 0.3, visits = 0:2, n_jobs = 1))
  )
}

features <- function(n) {
  sim <- simulate_visits(
    n,
    n_visits = 6, subtypes = 2, binary = 5, ordinal = 1, zscore = 2, levels = 2,
    missing = 0.15, offsets = 0.3, random_state = 41
  )
  curves <- simulate_sigmoids(n, markers = 4, n_visits = 4, hide_onset = TRUE, random_state = 41)
  order <- fit(ebm, sim)
  timeline <- fit(tebm, sim)
  subtypes <- fit(sustain, sim, n_samples = 0)
  c(
    ebm = uses(ebm, sim), sustain = uses(sustain, sim), tebm = uses(tebm, sim),
    gppm = uses(gppm, curves), dpmost = uses(dpmost, curves),
    forecast = cpu(forecast(timeline, sim$data, 1:2)),
    ebm.bootstrap = cpu(bootstrap(order, sim$data, 10)),
    tebm.bootstrap = cpu(bootstrap(timeline, sim$data, 10)),
    validate = cpu(validate(timeline, sim$data)),
    choose_subtypes = cpu(choose_subtypes(subtypes, sim$data, 3, 3)),
    files(timeline, sim$data), outcomes(order, sim$data), trials(order, sim$data)
  )
}

warm_up <- function() {
  sim <- simulate_visits(60, binary = 3, random_state = 0)
  uses(tebm, sim)
  uses(dpmost, sim)
}

invisible(warm_up())
sizes <- as.integer(commandArgs(trailingOnly = TRUE))
seconds <- round(sapply(sizes, features), 2)
dimnames(seconds) <- list(sub(".", " ", rownames(seconds), fixed = TRUE), sizes)
knitr::kable(seconds)
