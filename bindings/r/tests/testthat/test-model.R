x <- rbind(c(1, 2, 3))

test_that("a model lists its inputs, outputs and weights", {
  model <- test_model("dense")
  expect_identical(
    as.list(model_inputs(model)),
    list(name = "x", type = "float32[batch, 3]", dtype = "float32", shape = list(c(NA, 3)))
  )
  expect_identical(model_outputs(model)$name, c("y", "best"))
  expect_identical(model_weights(model)$shape, list(c(3, 2), 2))
  expect_identical(model_weight(model, "w"), dense_weights)
  expect_refused(model_weight(model, "W"), 'did you mean "w"?')
  expect_output(print(model), "output  best  int64[batch]", fixed = TRUE)
  expect_true(all(is.na(model_inputs(test_model("containers"))$dtype)))
})

test_that("a model loads from its bytes", {
  bytes <- readBin(model_path("dense"), "raw", 1e4)
  expect_identical(run_model(load_model(bytes, threads = 1), x)$y, dense(x))
  expect_error(load_model(bytes[1:100]), class = "sardonyx_format_error")
  expect_refused(load_model("absent.onnx"), "absent.onnx", "sardonyx_file_error")
})

test_that("a model that cannot run can be inspected", {
  model <- test_model("unsupported")
  expect_identical(model_inputs(model)$name, "x")
  expect_refused(run_model(model, 1), "Shift", "sardonyx_unsupported_error")
})

test_that("names are checked", {
  model <- test_model("dense")
  expect_identical(run_model(model, x, outputs = "best"), list(best = 0))
  expect_refused(run_model(model, x, outputs = "z"), 'no output named "z"')
  expect_refused(run_model(model, list(X = x)), 'did you mean "x"?')
  expect_refused(run_model(model, list(x = x, x = x)), "given twice")
  expect_refused(run_model(model, list()), "is missing")
  expect_refused(run_model(test_model("table"), x), "each needs its name")
})

test_that("arguments are checked", {
  expect_refused(load_model(c("a", "b")), "`path`")
  expect_refused(test_model("dense", threads = -1), "`threads`")
  expect_refused(run_model("dense.onnx", x), "`model`")
  expect_refused(run_model(test_model("dense"), x, outputs = 1), "`outputs`")
  expect_refused(run_model(test_model("dense"), x, na_as_nan = NA), "`na_as_nan`")
  expect_refused(run_model(test_model("dense"), x, int64 = "int"), "`int64`")
})

test_that("a closed or restored model is an error", {
  model <- test_model("dense")
  expect_refused(run_model(unserialize(serialize(model, NULL)), x), "load it again")
  close(model)
  close(model)
  expect_refused(run_model(model, x), "closed")
  expect_output(print(model), "closed")
})

test_that("a forked process can use its parent's model", {
  model <- test_model("channel_means")
  means <- function(value) run_model(model, array(value, c(4, 3, 224, 224)))$output
  expect_equal(means(0), matrix(0, 4, 3))
  expect_equal(parallel::mclapply(1:2, means, mc.cores = 2), list(matrix(1, 4, 3), matrix(2, 4, 3)), tolerance = 1e-6)
})

test_that("an interrupt stops a run, and leaves the model usable", {
  model <- test_model("count")
  on.exit(setTimeLimit())
  expect_error(
    {
      setTimeLimit(elapsed = 0.5, transient = TRUE)
      run_model(model, 1e15)
    },
    "time limit"
  )
  expect_identical(run_model(model, 3)$total, 3)
})

test_that("results survive a garbage collection at every allocation", {
  model <- test_model("iris_maps")
  flowers <- as.matrix(iris[c(1, 51), 1:4])
  all_results <- function() list(run_model(model, flowers), .Call(C_describe, model$pointer))
  expected <- all_results()
  gctorture(TRUE)
  results <- all_results()
  gctorture(FALSE)
  expect_identical(results, expected)
})
