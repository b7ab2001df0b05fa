#' dpmstat: disease progression modelling
#'
#' Fit a model with [ebm()], [sustain()], [tebm()], [gppm()] or [dpmost()]; stage patients with
#' [predict()][predict.dpmstat_model]; relate stages to outcomes with [prognosis()] and [cox()];
#' and plan a trial with [fit_pilot()], [trial_power()] and [enrich()].
#' `vignette("dpmstat")` goes through all of these.
#'
#' @section Conditions:
#' Every error has the class `dpmstat_error`, and one of `dpmstat_data_error` (the data or an
#' argument), `dpmstat_formula_error`, `dpmstat_file_error`, `dpmstat_setup_error` (see
#' [dpmstat_status()]) and `dpmstat_engine_error`. Warnings have the class `dpmstat_warning`.
#'
#' @section Keeping results:
#' Results are ordinary lists, which [saveRDS()], knitr's cache and parallel workers can hold. A
#' fitted model holds no subject's rows; pilots and outcome analyses do. Like any RDS file, a saved
#' result is safe to open only if you trust its source. To share a model, use [write_model()].
#' @importFrom rlang .data %||%
#' @keywords internal
"_PACKAGE"

session <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  needs <- requirements()
  reticulate::py_require(needs$dependencies, python_version = needs$`requires-python`)
}

# DPMSTAT_ENGINE names a checkout to run instead, for developers.
engine_folder <- function() {
  Sys.getenv("DPMSTAT_ENGINE", system.file("engine", package = "dpmstat"))
}

requirements <- function() {
  RcppTOML::parseTOML(file.path(engine_folder(), "pyproject.toml"))$project
}

host <- function() {
  if (is.null(session$host)) {
    session$host <- tryCatch(start_engine(), error = function(error) {
      cause <- strsplit(conditionMessage(error), "\n")[[1]]
      cause <- cause[!grepl("py_last_error", cause)]
      abort("setup", "The engine could not start; dpmstat_status() says what is missing.\n", cause)
    })
  }
  session$host
}

start_engine <- function() {
  # The folder stays on the path, where the workers of a bootstrap look for the engine.
  path <- reticulate::import("sys", convert = FALSE)$path
  path$insert(0L, normalizePath(engine_folder()))
  module <- reticulate::import("dpmstat.r_host")
  engines <- reticulate::import("dpmstat.engines")
  regressions <- new.env(parent = baseenv())
  sys.source(file.path(engine_folder(), "dpmstat", "engines", "engine.R"), regressions)
  engines$use_r_callbacks(regressions$dpmstat_engine)
  reg.finalizer(session, function(...) module$stop_workers(), onexit = TRUE)
  module
}

abort <- function(kind, ...) {
  classes <- c(paste0("dpmstat_", kind, "_error"), "dpmstat_error")
  stop(errorCondition(paste(c(...), collapse = ""), class = classes))
}

warn <- function(...) {
  warning(warningCondition(paste0(...), class = "dpmstat_warning"))
}

# Calls the engine's function `name`, or that method of the result `on`.
engine <- function(name, arguments = list(), on = NULL) {
  watched <- (interactive() || isatty(stderr())) && !isTRUE(getOption("knitr.in.progress"))
  request <- list(name, to_engine(on), mapping(arguments), watched)
  reply <- do.call(host()$call, request)
  lapply(reply$warnings, warn)
  if (!is.null(reply$error)) {
    abort(reply$error, reply$message)
  }
  from_engine(reply$value)
}

# The arguments that the calling function was given, so that the engine's defaults rule. Those in
# `...` are replacements. A seed that was not given is drawn from R's own stream.
given <- function(..., .except = character()) {
  frame <- parent.frame()
  defaults <- formals(sys.function(sys.parent()))
  named <- setdiff(names(defaults), c("...", .except))
  named <- Filter(function(name) !eval(call("missing", as.name(name)), frame), named)
  values <- lapply(stats::setNames(nm = named), get, envir = frame)
  values[...names()] <- list(...)
  unset <- vapply(values, is.null, NA) & vapply(defaults[names(values)], is.null, NA)
  check_types(values[!unset])
  values <- c(values[!unset], if ("..." %in% names(defaults)) eval(quote(list(...)), frame))
  if ("random_state" %in% setdiff(names(defaults), .except) && is.null(values[["random_state"]])) {
    values$random_state <- sample.int(.Machine$integer.max, 1)
  }
  if (!all(nzchar(rlang::names2(values)))) {
    abort("data", "Further arguments must be given by name.")
  }
  paths <- names(values) %in% c("path", "checkpoint") & vapply(values, is.character, NA)
  replace(values, paths, lapply(values[paths], path.expand))
}

# The slips that come naturally in R: a column in place of its name, a matrix in place of a table.
check_types <- function(values) {
  strings <- c("subject", "time", "diagnosis", "status", "duration", "end", "death", "age", "score",
               "label", "kind", "path")
  for (name in names(values)) {
    if (name %in% strings && !rlang::is_string(values[[name]])) {
      abort("data", name, " = must be one name, in quotes.")
    }
    if (name %in% c("data", "X", "scores", "table") && !is.data.frame(values[[name]])) {
      abort("data", "The data must be a data frame, not ", class(values[[name]])[1], ".")
    }
  }
}

# Calls a method that only some results have.
method <- function(name, object, classes, arguments = list()) {
  if (!inherits(object, paste0("dpmstat_", classes))) {
    wanted <- paste(gsub("_", " ", classes), collapse = " or ")
    abort("data", "This needs a dpmstat ", wanted, ", not ", class(object)[1], ".")
  }
  engine(name, arguments, on = object)
}

#' Check the installation
#'
#' dpmstat's engine runs in a private Python, which is fetched with its libraries on first use. If
#' `RETICULATE_PYTHON` or an active environment selects another, that one must have the libraries.
#' This says which Python is in use and what it lacks.
#'
#' @return A list that prints as a report: `python` (its path), `version`, `engine` (a folder),
#'   `packages` (a data frame of what is `needed` and `installed`), `problems` and `ok`.
#' @examples
#' dpmstat_status()
#' @export
dpmstat_status <- function() {
  status <- tryCatch(inspect_python(requirements()), error = function(error) {
    list(problems = paste("No Python could be started:", conditionMessage(error)))
  })
  status <- c(status, engine = engine_folder(), ok = length(status$problems) == 0)
  structure(status, class = "dpmstat_status")
}

inspect_python <- function(needs) {
  config <- reticulate::py_config()
  metadata <- reticulate::import("importlib.metadata")
  packages <- data.frame(
    package = sub("[^[:alnum:]_.-].*", "", needs$dependencies), needed = needs$dependencies
  )
  packages$installed <- vapply(packages$package, function(name) {
    tryCatch(metadata$version(name), error = function(error) NA_character_)
  }, "", USE.NAMES = FALSE)
  packages$ok <- unname(mapply(satisfies, packages$installed, packages$needed))
  version <- as.character(config$version)
  lacking <- paste(shQuote(packages$needed[!packages$ok]), collapse = " ")
  problems <- c(
    if (!satisfies(version, needs$`requires-python`)) {
      paste0("Python ", version, " is too old: dpmstat needs ", needs$`requires-python`, ".")
    },
    if (nzchar(lacking)) paste("Missing or too old. Run:", config$python, "-m pip install", lacking)
  )
  list(python = config$python, version = version, packages = packages, problems = problems)
}

satisfies <- function(version, requirement) {
  numbers <- function(text) numeric_version(regmatches(text, regexpr("[0-9]+(\\.[0-9]+)*", text)))
  least <- if (grepl(">=", requirement)) sub(".*>=", "", requirement) else "0"
  !is.na(version) && numbers(version) >= numbers(least)
}

#' @export
print.dpmstat_status <- function(x, ...) {
  cat("dpmstat ", format(utils::packageVersion("dpmstat")), "\nEngine: ", x$engine, "\n", sep = "")
  if (!is.null(x$python)) {
    cat("Python: ", x$python, " (", x$version, ")\n", sep = "")
    print(x$packages[c("needed", "installed", "ok")], row.names = FALSE, right = FALSE)
  }
  advice <- "Or restart R with Sys.setenv(RETICULATE_PYTHON = \"managed\"), to have all fetched."
  writeLines(if (x$ok) "Nothing is missing." else c(x$problems, advice))
  invisible(x)
}
