test_that("a batch of any size gives R's own product", {
  model <- test_model("dense")
  for (rows in c(1, 3, 0, 50)) {
    x <- matrix(seq_len(3 * rows) %% 7 - 2, rows, 3)
    expect_identical(run_model(model, list(x = x))$y, dense(x))
  }
})

test_that("an array keeps its indices, on the way in and on the way out", {
  for (shape in list(c(2, 3, 4), c(3, 3, 3), c(1, 5, 1), c(2, 0, 3))) {
    x <- array(as.double(seq_len(prod(shape))), shape)
    results <- run_model(test_model("layout"), x)
    expect_identical(results$flat, as.vector(aperm(x)))
    expect_identical(results$rotated, aperm(x, c(2, 3, 1)))
  }
})

test_that("arrays of every type keep their layout", {
  values <- list(int16 = 1:6, int64 = as.double(1:6), string = letters[1:6], bool = 1:6 < 3, float = 1:6 / 2)
  for (type in names(values)) {
    x <- matrix(values[[type]], 2)
    expect_identical(through(type, x), x)
  }
})

test_that("a dropped dimension is an error", {
  x <- matrix(1:9, 3)
  model <- test_model("dense")
  expect_refused(run_model(model, x[1, ]), "drop = FALSE")
  expect_identical(run_model(model, x[1, , drop = FALSE])$y, dense(x[1, , drop = FALSE]))
  expect_refused(run_model(test_model("layout"), x), "has shape [3, 3]")
})

test_that("a transposed matrix is an error", {
  expect_refused(run_model(test_model("dense"), matrix(0, 3, 5)), "swapped")
})

test_that("a scalar is a vector of length 1", {
  expect_identical(run_model(test_model("count"), 5), list(total = 5))
  expect_refused(run_model(test_model("count"), 1:2), "has shape [2]")
})
