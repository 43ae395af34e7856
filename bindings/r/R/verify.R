#' Verify models against their test data
#'
#' Runs every model at a path on the test data that it came with, and compares the outputs with the stored ones.
#' Whatever goes wrong, from a missing file to a wrong element, is a failure in the report and not an error. So is a
#' model without test data.
#'
#' @param path An `.onnx` file, a Model Zoo folder or `.tar.gz` archive, or a folder with many of those.
#' @param rtol,atol A float passes if `abs(got - expected) <= atol + rtol * abs(expected)`. By default they come from a
#'   `data.json` beside the model, or else are 1e-3 and 1e-7.
#' @return A list of class `sardonyx_report`:
#'
#' * `passed`: whether every model passed.
#' * `models`: for each model, its `path`, `passed`, `error`, `warnings` and `sets`, as `sardonyx verify --json` gives
#'   them. The `index` of a wrong element counts from 0.
#' * `text`: what the report prints.
#' @examples
#' report <- verify(system.file("extdata", "iris", package = "sardonyx"))
#' report
#' stopifnot(report$passed)
#' @export
verify <- function(path, rtol = NULL, atol = NULL) {
  report <- or_stop(.Call(C_verify, as_path(path), as_tolerance(rtol, "rtol"), as_tolerance(atol, "atol")))
  structure(report, class = "sardonyx_report")
}

as_tolerance <- function(x, name) {
  if (is.null(x)) return(NULL)
  if (!is_size(x)) stop_input("`", name, "` must be a number that is not negative, or NULL")
  as.double(x)
}

#' @export
print.sardonyx_report <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' Read a model's test data
#'
#' Reads the `test_data_set_N` folders or `test_data_N.npz` files that come with a model.
#'
#' @param path A Model Zoo folder or `.tar.gz` archive, or an `.onnx` file with test data beside it.
#' @inheritParams run_model
#' @return A list of test sets by name. Each has the named lists `inputs` and `outputs`, as [run_model()] takes and
#'   gives them.
#' @examples
#' folder <- system.file("extdata", "iris", package = "sardonyx")
#' set <- load_test_data(folder)[[1]]
#' results <- run_model(load_model(file.path(folder, "model.onnx")), set$inputs)
#' all.equal(results, set$outputs, tolerance = 1e-5)
#' @export
load_test_data <- function(path, int64 = "double") {
  or_stop(.Call(C_load_test_data, as_path(path), wants_integer64(int64)))
}
