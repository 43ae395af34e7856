# The code of docs/r.md. A test of the docs checks that each block stands here.

test_that("the manual's code runs", {
  folder <- system.file("extdata", "iris", package = "sardonyx")
  model <- sardonyx::load_model(file.path(folder, "model.onnx"))

  flowers <- rbind(c(5, 3.5, 1.5, 0.25), c(6.5, 3, 5.5, 2))
  results <- sardonyx::run_model(model, list(X = flowers))
  results$label

  expect_identical(results$label, c("setosa", "virginica"))

  predicted <- sardonyx::run_model(model, iris[1:4])$label

  # scikit-learn's own score for this classifier is 146 of 150.
  expect_identical(sum(predicted == iris$Species), 146L)

  report <- sardonyx::verify(folder)
  stopifnot(report$passed)

  set <- sardonyx::load_test_data(folder)[[1]]
  stopifnot(all.equal(sardonyx::run_model(model, set$inputs), set$outputs, tolerance = 1e-5))
})
