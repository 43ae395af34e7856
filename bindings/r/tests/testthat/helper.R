# models/make.py shows what each model computes.
model_path <- function(name) testthat::test_path("models", paste0(name, ".onnx"))

test_model <- function(name, ...) load_model(model_path(name), ...)

zoo_folder <- system.file("extdata", "iris", package = "sardonyx")

dense_weights <- matrix(c(1, 2, 3, 4, 5, -6), 3, byrow = TRUE)

dense <- function(x) sweep(x %*% dense_weights, 2, c(0.5, -1), "+")

# Passes a value through an input of an ONNX type.
through <- function(type, value, ...) {
  model <- test_model("identity")
  names <- model_inputs(model)$name
  inputs <- sapply(names, function(name) logical(), simplify = FALSE)
  inputs[[paste0("in_", type)]] <- value
  run_model(model, inputs, outputs = paste0("out_", type), ...)[[1]]
}

expect_refused <- function(call, message, class = "sardonyx_input_error") {
  error <- testthat::expect_error(call, class = class)
  testthat::expect_match(conditionMessage(error), message, fixed = TRUE)
}
