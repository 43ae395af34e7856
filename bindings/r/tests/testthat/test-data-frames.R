orders <- data.frame(note = "-", count = 2:3, price = c(1.5, 4), size = factor(c("small", "large")))

test_that("each input takes the column of its name", {
  model <- test_model("table")
  expect_identical(run_model(model, orders), list(code = cbind(c(10, 20)), total = cbind(c(3, 12))))
  expect_identical(run_model(model, orders[2, ])$total, cbind(12))
  expect_identical(dim(run_model(model, orders[0, ])$total), c(0L, 1L))
  expect_refused(run_model(model, orders[-3]), 'input "price": the data frame has no column of that name')
  expect_refused(run_model(model, cbind(orders, price = 1)), "two columns of that name")
})

test_that("a column that no input takes may hold anything", {
  expect_identical(run_model(test_model("table"), cbind(orders, day = Sys.Date()))$total, cbind(c(3, 12)))
})

test_that("an only input takes all columns in order", {
  model <- test_model("dense")
  frame <- data.frame(c = 1:2, a = c(0.5, -3), b = c(TRUE, FALSE))
  expect_identical(run_model(model, frame)$y, dense(unname(as.matrix(frame))))
  expect_identical(run_model(model, list(x = frame)), run_model(model, frame))
  expect_refused(run_model(model, frame[1:2]), "has shape [2, 2]")
  expect_refused(run_model(model, replace(frame, "a", c(1, NA))), 'column "a", row 2: it is NA')
  expect_refused(run_model(model, replace(frame, "b", factor(1:2))), 'column "b", row 1: "1" is not a number')
  expect_refused(run_model(model, replace(frame, "b", Sys.Date())), "has the class Date")
})

test_that("a matrix column fills the input of its name", {
  x <- matrix(as.double(1:6), 2)
  expect_identical(run_model(test_model("dense"), data.frame(id = 1:2, x = I(x)))$y, dense(x))
  expect_refused(run_model(test_model("dense"), data.frame(other = I(x))), "itself a matrix")
})
