#' Load a model
#'
#' Reads an ONNX model, and finds its external data in its folder. A model can be inspected whether or not it can run.
#' The first [run_model()] optimises it, and so takes longer than the others.
#'
#' A model is freed when it is garbage-collected, or at once by `close()`. It belongs to its R process, and to forks of
#' that such as those of [parallel::mclapply()]. [saveRDS()] cannot store it.
#'
#' @param path The path of an `.onnx` file, or its contents as a raw vector.
#' @param threads The most threads that a run may use, or 0 for all cores. Results do not depend on it.
#' @param con A model.
#' @param ... Is ignored.
#' @return `load_model()` gives an object of class `sardonyx_model`.
#' @examples
#' model <- load_model(system.file("extdata", "iris", "model.onnx", package = "sardonyx"))
#' model
#' close(model)
#' @export
load_model <- function(path, threads = 0) {
  if (!is_size(threads) || threads > .Machine$integer.max || threads %% 1 != 0) {
    stop_input("`threads` must be a whole number, or 0 for all cores")
  }
  model <- new.env(parent = emptyenv())
  model$pointer <- or_stop(
    if (is.raw(path)) {
      .Call(C_load_bytes, path, as.integer(threads))
    } else {
      .Call(C_load_file, as_path(path), as.integer(threads))
    }
  )
  model$is_prepared <- FALSE
  note_native_memory(.Call(C_parameter_count, model$pointer))
  structure(model, class = "sardonyx_model")
}

#' @rdname load_model
#' @export
close.sardonyx_model <- function(con, ...) {
  .Call(C_close_model, pointer_of(con))
  invisible()
}

pointer_of <- function(model) {
  if (!inherits(model, "sardonyx_model")) stop_input("`model` must come from load_model()")
  .subset2(model, "pointer")
}

# R's garbage collector does not see native memory, so models that nothing refers to could pile up. This runs it after
# every 16 million parameters that are loaded, which take about 64 MB.
note_native_memory <- local({
  unseen <- 0
  function(parameters) {
    if (unseen > 2^24) {
      gc()
      unseen <<- 0
    }
    unseen <<- unseen + parameters
  }
})
