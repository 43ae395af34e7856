#' Inspect a model
#'
#' List the inputs that a run needs, the outputs that it gives, and the weights of the main graph.
#'
#' @inheritParams run_model
#' @param name The name of a weight.
#' @return `model_weight()` gives one weight as an array. The others give a data frame with these columns:
#'
#' * `name`
#' * `type`: the whole type of an input or output, such as `"float32[batch, 3]"`.
#' * `dtype`: the element type, or `NA` if the value is no tensor.
#' * `shape`: a list of vectors, with `NA` for a dynamic axis. It has `NULL` where the rank is unknown.
#' @examples
#' model <- load_model(system.file("extdata", "iris", "model.onnx", package = "sardonyx"))
#' model_inputs(model)
#' model_outputs(model)$name
#' @export
model_inputs <- function(model) describe(model)$inputs

#' @rdname model_inputs
#' @export
model_outputs <- function(model) describe(model)$outputs

#' @rdname model_inputs
#' @export
model_weights <- function(model) describe(model)$weights

#' @rdname model_inputs
#' @export
model_weight <- function(model, name, int64 = "double") {
  if (!is_string(name)) stop_input("`name` must be one string")
  or_stop(.Call(C_read_weight, pointer_of(model), as_utf8(name, "name"), wants_integer64(int64)))
}

#' @export
format.sardonyx_model <- function(x, ...) {
  parts <- tryCatch(describe(x), sardonyx_input_error = function(error) NULL)
  if (is.null(parts)) return("<closed ONNX model>")
  role <- rep(c("input", "output"), c(nrow(parts$inputs), nrow(parts$outputs)))
  ports <- rbind(parts$inputs, parts$outputs)
  c("<ONNX model>", paste0("  ", format(role), "  ", format(ports$name), "  ", ports$type, recycle0 = TRUE))
}

#' @export
print.sardonyx_model <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}

describe <- function(model) lapply(or_stop(.Call(C_describe, pointer_of(model))), list2DF)
