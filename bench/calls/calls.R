# Times a call from R, and shows whether runs or sessions leak. The model has one input of floats.
#
#   Rscript bench/calls/calls.R MODEL

library(sardonyx)

slices <- 100

resident_mebibytes <- function() {
  gc()
  as.numeric(gsub("\\D", "", grep("^VmRSS", readLines("/proc/self/status"), value = TRUE))) / 1024
}

median_microseconds <- function(count, call) {
  time_slice <- function() {
    start <- Sys.time()
    for (i in seq_len(count / slices)) call()
    as.numeric(Sys.time() - start, units = "secs") * 1e6 / (count / slices)
  }
  median(replicate(slices, time_slice()))
}

# Makes the calls twice: first to let R's heap reach its size, and then for the figures.
measure <- function(name, count, call) {
  median_microseconds(count, call)
  before <- resident_mebibytes()
  time <- median_microseconds(count, call)
  line <- "%s: %d calls, %.2f us each, resident %.1f MiB before and %.1f MiB after\n"
  cat(sprintf(line, name, count, time, before, resident_mebibytes()))
}

path <- commandArgs(trailingOnly = TRUE)[1]
model <- load_model(path, threads = 1)
port <- model_inputs(model)
shape <- port$shape[[1]]
inputs <- setNames(list(array(0.5, ifelse(is.na(shape), 1, shape))), port$name)

measure("run", 100000, function() run_model(model, inputs))
measure("session", 1000, function() {
  model <- load_model(path, threads = 1)
  run_model(model, inputs)
  close(model)
})
