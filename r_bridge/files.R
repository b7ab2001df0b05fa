#' Model files and reports
#'
#' A model file is data: it holds no subject's rows or identifiers, and opening one runs no code.
#' The same file works in R, in Python and on the command line. `report()` writes one
#' self-contained HTML page. `write_model()` replaces only a model file, and `report()` only a
#' report: any other file at `path` is an error, and is left as it is.
#'
#' @param model A fitted model.
#' @param x A fitted model, or the result of [design_trial()] or [enrich()].
#' @param path The file.
#' @param data For a model's report: a data frame, whose subjects are staged too.
#' @param validation For a model's report: what [validate()] found for it.
#' @return `read_model()` returns the model. The others return `path`, invisibly.
#' @examples
#' csf <- load_csf()
#' fit <- ebm(~ tau + Ab_42, csf, diagnosis = "Class", control = "Control", case = "Impaired")
#' path <- write_model(fit, tempfile(fileext = ".dpm"))
#' read_model(path)
#' \donttest{
#' report(fit, tempfile(fileext = ".html"), csf)
#' }
#' @export
write_model <- function(model, path) {
  method("save", model, "model", given(.except = "model"))
  invisible(path)
}

#' @rdname write_model
#' @export
read_model <- function(path) {
  engine("load", given())
}

#' @rdname write_model
#' @export
report <- function(x, path, data = NULL, validation = NULL) {
  if (inherits(x, "dpmstat_model")) {
    engine("model_report", given(code = reproducing_code(x), .except = "x"), on = x)
  } else {
    method("report", x, c("model", "trial_design", "enrichment"), given(.except = "x"))
  }
  invisible(path)
}

reproducing_code <- function(model) {
  require_fitted(model)
  call <- with_call(model)$call
  call$data <- quote(data)
  resampling <- if (model$n_resamples > 0) paste0("bootstrap(fit, data, ", model$n_resamples, ")")
  fits <- c(paste(deparse(call, 80, control = "niceNames"), collapse = "\n"), resampling)
  paste(c("library(dpmstat)", paste("fit <-", fits)), collapse = "\n")
}

#' Read and write tables
#'
#' `read_cohort()` reads CSV, TSV, Excel, SPSS, Stata, SAS, R and Parquet files, finding the header,
#' delimiter, decimal mark and dates. `write_cohort()` writes CSV, TSV, Excel or Parquet, and
#' replaces a file only if it holds one table in that format. In text files, what a spreadsheet
#' would run as a formula gets a leading apostrophe, which `read_cohort()` takes off again.
#'
#' @param path The file. Its extension gives the format.
#' @param sheet The name or number of an Excel sheet, or of a table in a SAS transport or R file.
#'   Needed if the file holds several tables.
#' @param missing Codes that mean missing, such as `c(-9, 999)`, or a named list of them by column.
#' @param labels Whether value labels replace their codes.
#' @param header The row that holds the column names, if not the one found.
#' @param day_first Whether 03/04/2020 is in April. Needed if no date in the file settles it.
#' @param decimal,delimiter,encoding Those of a text file, if not the ones found.
#' @param table A data frame.
#' @return `read_cohort()` returns a data frame; `write_cohort()` returns `path`, invisibly.
#' @examples
#' path <- write_cohort(data.frame(id = 1:3, mmse = c(29, -9, 24)), tempfile(fileext = ".csv"))
#' read_cohort(path, missing = -9)
#' @export
read_cohort <- function(path, sheet = NULL, missing = NULL, labels = TRUE, header = NULL,
                        day_first = NULL, decimal = NULL, delimiter = NULL, encoding = NULL) {
  engine("read_table", given(missing = by_name(missing)))
}

by_name <- function(values) if (is.null(names(values))) values else as.list(values)

#' @rdname read_cohort
#' @export
write_cohort <- function(table, path) {
  engine("write_table", given(target = path.expand(path), .except = "path"))
  invisible(path)
}

#' Reshape measurements to visits
#'
#' Turns a row for each measurement into a row for each visit. Other columns are kept if they have
#' one value at each visit. The defaults are ADaM's names.
#'
#' @param data A data frame with a row for each measurement.
#' @param subject,time,name,value Names of columns: who was seen, when, what was measured, and the
#'   result.
#' @return A data frame with a column for each measurement.
#' @examples
#' to_visits(data.frame(USUBJID = "A", ADY = c(1, 1, 90, 90), PARAMCD = c("TAU", "MMSE"),
#'                      AVAL = c(310, 28, 335, 27)))
#' @export
to_visits <- function(data, subject = "USUBJID", time = "ADY", name = "PARAMCD", value = "AVAL") {
  engine("to_visits", given())
}

#' Two real cohorts
#'
#' `load_csf()`: cerebrospinal fluid assays of 333 people (Craig-Schapiro et al. 2011). `Class` is
#' `"Control"` or `"Impaired"`; `age`, `male` and `Genotype` describe the person; the other 127
#' columns are assays. Assays and `age` are already transformed.
#'
#' `load_pbc()`: 1,945 visits of 312 patients with primary biliary cholangitis (Murtaugh et al.
#' 1994). `id` is the patient, and `day` and `years` the time since enrolment. There are no healthy
#' controls: histologic `stage` 1 or 2 can serve as the reference and 4 as cases. `futime` (days)
#' and `status` (0 censored, 1 transplant, 2 dead) are outcomes, never markers.
#'
#' @return A data frame.
#' @source Credits and licences are in
#'   `system.file("engine", "dpmstat", "datasets", package = "dpmstat")`.
#' @examples
#' table(load_csf()$Class)
#' head(load_pbc())
#' @export
load_csf <- function() {
  engine("datasets.load_csf")
}

#' @rdname load_csf
#' @export
load_pbc <- function() {
  engine("datasets.load_pbc")
}
