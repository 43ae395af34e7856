#' Run, inspect and verify ONNX models
#'
#' [load_model()] reads a model, [model_inputs()] says what it takes, and [run_model()] runs it. [verify()] checks a
#' model against the test data that it came with, and [load_test_data()] reads that data.
#'
#' @section Errors:
#' An error says what is wrong, where, and what to do. It has the class `sardonyx_error`, and one of these:
#'
#' | Class | Means |
#' |---|---|
#' | `sardonyx_input_error` | An argument does not fit the model or the function |
#' | `sardonyx_file_error` | A file could not be opened or read |
#' | `sardonyx_format_error` | A file is damaged, or is not what it was taken for |
#' | `sardonyx_invalid_model_error` | The model breaks the specification, or a node cannot work on its values |
#' | `sardonyx_unsupported_error` | The model needs something that sardonyx or R does not have |
#' | `sardonyx_out_of_memory_error` | More memory was needed than the system would give |
#'
#' @useDynLib sardonyx, .registration = TRUE, .fixes = "C_"
#' @keywords internal
"_PACKAGE"
