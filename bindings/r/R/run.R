#' Run a model
#'
#' Converts the inputs to the types that the model declares, and runs it. A number may be rounded to a narrower float.
#' Any other change of value, such as a fraction for an integer input, is an error that names the element.
#'
#' @section Shapes:
#' An array has the shape that the model declares, and the same indices: `x[1, 2, 3]` is the element that ONNX calls
#' `[0, 1, 2]`. The package converts between column-major and row-major order.
#'
#' A plain vector has one axis, or none if the model takes a scalar. It is never taken for a matrix, so subset with
#' `drop = FALSE`. An output keeps all its axes, and is a plain vector if it has fewer than two.
#'
#' @section Data frames:
#' Each input takes the column of its name, and other columns are ignored. If the model has one input and no column has
#' its name, that input takes all columns as a matrix, in the data frame's order.
#'
#' @section Types:
#' | ONNX | Is given as | Comes back as |
#' |---|---|---|
#' | Floats | Numbers | double |
#' | int64, uint64 | Whole numbers below 2^53, or `bit64::integer64` | See `int64` |
#' | uint32 | Whole numbers | double |
#' | Other integers | Whole numbers, or raw | integer; double if it holds -2^31, which is R's `NA` |
#' | bool | logical, or 0 and 1 | logical |
#' | string | character, or a factor's labels | character |
#' | Sequence | A list | A list |
#' | Map | A named vector | A named vector |
#' | Empty optional | `NULL` | `NULL` |
#'
#' A factor's codes are never used. Dates, times and complex numbers are refused.
#'
#' @param model A model from [load_model()].
#' @param inputs A named list or a data frame. For a model of one input, it may also be that input's value.
#' @param outputs The names of the outputs to compute, or `NULL` for all.
#' @param na_as_nan Whether `NA` becomes `NaN` for an input of floats, which is how imputers and trees take a missing
#'   value. Other models may turn `NaN` into an ordinary result, so by default every `NA` is an error.
#' @param int64 What 64-bit integers become. With `"double"`, one of 2^53 or more is an error. `"integer64"` needs the
#'   package bit64.
#' @return A named list of the outputs.
#' @examples
#' model <- load_model(system.file("extdata", "iris", "model.onnx", package = "sardonyx"))
#' run_model(model, list(X = rbind(c(5, 3.5, 1.5, 0.25), c(6.5, 3, 5.5, 2))))
#'
#' predicted <- run_model(model, iris[1:4], outputs = "label")$label
#' table(predicted, iris$Species)
#' @export
run_model <- function(model, inputs, outputs = NULL, na_as_nan = FALSE, int64 = "double") {
  pointer <- pointer_of(model)
  if (!isFALSE(na_as_nan) && !isTRUE(na_as_nan)) stop_input("`na_as_nan` must be TRUE or FALSE")
  if (!is.null(outputs)) {
    if (!is.character(outputs) || anyNA(outputs)) stop_input("`outputs` must be names, or NULL for all")
    outputs <- enc2utf8(outputs)
  }
  if (!.subset2(model, "is_prepared")) prepare(model)
  or_stop(.Call(C_run, pointer, as_plain(inputs, "inputs"), na_as_nan, wants_integer64(int64), outputs))
}

# Builds the session, and shows its warnings once.
prepare <- function(model) {
  warnings <- or_stop(.Call(C_prepare, model$pointer))
  model$is_prepared <- TRUE
  for (text in warnings) warning(text, call. = FALSE)
}
