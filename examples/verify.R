# Runs a Model Zoo folder's model on its test data, through reticulate, and checks the outputs in R.
#
#   RETICULATE_PYTHON=/path/to/python Rscript examples/verify.R FOLDER

folder <- commandArgs(trailingOnly = TRUE)[1]

sx <- reticulate::import("sardonyx")
np <- reticulate::import("numpy")

# Older releases of reticulate, such as Debian 12's, cannot convert the arrays of NumPy 2. Then these do.
as_r <- function(x) {
  if (!inherits(x, "python.builtin.object")) return(x)
  array(unlist(x$ravel("F")$tolist()), if (x$ndim > 0) unlist(x$shape) else 1)
}
as_python <- function(x) {
  if (reticulate::py_numpy_available()) return(x)
  np$reshape(as.list(as.double(x)), as.list(dim(x)), order = "F")
}

model <- sx$load(list.files(folder, pattern = "\\.onnx$", full.names = TRUE)[1])
sets <- sx$load_test_data(folder)

for (number in seq_along(sets)) {
  # R's arrays are column-major doubles. The model converts them to the types that it takes.
  inputs <- lapply(sets[[number]][[1]], as_r)
  outputs <- model$run(lapply(inputs, as_python))

  expected <- sets[[number]][[2]]
  for (name in names(expected)) {
    verdict <- all.equal(as_r(expected[[name]]), as_r(outputs[[name]]), tolerance = 1e-3)
    if (!isTRUE(verdict)) stop("test set ", number, ", output ", name, ": ", verdict[1])
  }
  cat("test set ", number, ": all ", length(expected), " outputs are as expected\n", sep = "")
}
