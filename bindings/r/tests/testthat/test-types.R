test_that("each integer type takes its whole range and no more", {
  ranges <- list(
    int8 = c(-128L, 127L), uint8 = c(0L, 255L), int16 = c(-32768L, 32767L), uint16 = c(0L, 65535L),
    int32 = c(-2^31, 2^31 - 1), uint32 = c(0, 2^32 - 1)
  )
  for (type in names(ranges)) {
    expect_identical(through(type, ranges[[type]]), ranges[[type]])
    expect_refused(through(type, ranges[[type]][1] - 1), paste("outside the range of", type))
    expect_refused(through(type, ranges[[type]][2] + 1), paste("outside the range of", type))
  }
  expect_identical(through("uint8", as.raw(c(0, 200))), c(0L, 200L))
})

test_that("only floats are rounded", {
  expect_identical(through("float", c(1 + 2^-30, Inf, NaN)), c(1, Inf, NaN))
  expect_identical(through("float", 1 + c(2^-30, 2^-23 - 2^-30)), 1 + c(0, 2^-23))
  expect_identical(through("float16", 2049), 2048)
  expect_identical(through("double", pi), pi)
  expect_refused(through("float", 1e39), "outside the range of float32")
  expect_refused(through("int32", matrix(c(1, 2, 3.5, 4), 2)), 'input "in_int32": element [1, 2]: 3.5 is not a whole')
  expect_refused(through("int64", NaN), "not a whole number")
  expect_refused(through("int64", Inf), "not a whole number")
  expect_refused(through("bool", 2), "outside the range of bool")
})

test_that("NA is an error, unless it is to be a float's NaN", {
  for (na in list(NA, NA_integer_, NA_real_, NA_real_ + 1)) {
    expect_refused(through("float", c(1L, na)), "element [2]: it is NA")
    expect_true(is.nan(through("double", na, na_as_nan = TRUE)))
    expect_refused(through("int32", na, na_as_nan = TRUE), "it is NA, which int32 cannot hold")
  }
  expect_refused(through("bool", NA), "it is NA")
  expect_refused(through("string", NA_character_), "it is NA")
  expect_refused(through("string", factor(c("a", NA))), "element [2]: it is NA")
  expect_false(is.na(through("string", "NA")))
})

test_that("the lowest int32 does not become NA", {
  parse <- function(text) run_model(test_model("text_int32"), list(number = 0, text = text))$parsed
  expect_identical(parse("-2147483647"), -2147483647L)
  expect_identical(parse(c("1", "-2147483648")), c(1, -2^31))
})

test_that("64-bit integers are exact as doubles, or an error", {
  run <- function(number, text) run_model(test_model("text_int64"), list(number = number, text = text))
  expect_identical(run(2^53 - 1, "-9007199254740991"), list(printed = "9007199254740991", parsed = 1 - 2^53))
  expect_refused(run(2^53, "0"), "may have lost digits")
  expect_refused(run(0, "9007199254740993"), 'int64 = "integer64"', "sardonyx_unsupported_error")
})

test_that("64-bit integers are exact as integer64, or an error", {
  text <- c("9223372036854775807", "-9007199254740993")
  run <- function(type, number, text) {
    run_model(test_model(type), list(number = number, text = text), int64 = "integer64")
  }
  wide <- bit64::as.integer64(text)
  results <- run("text_int64", wide, text)
  expect_identical(results$printed, text)
  expect_identical(as.character(results$parsed), text)
  expect_identical(through("float", bit64::as.integer64(3)), 3)
  expect_refused(run("text_int64", bit64::NA_integer64_, "0"), "it is NA")
  expect_refused(run("text_uint64", wide, "0"), "outside the range of uint64")
  expect_refused(run("text_int64", 0, "-9223372036854775808"), "no type", "sardonyx_unsupported_error")
  expect_refused(run("text_uint64", 0, "9223372036854775808"), "no type", "sardonyx_unsupported_error")
})

test_that("a factor gives its labels and never its codes", {
  expect_identical(through("string", factor(c("b", "a"))), c("b", "a"))
  expect_refused(through("float", factor(c("10", "20"))), '"10" is not a number')
})

test_that("text is converted from its encoding, or is an error", {
  greet <- function(name) run_model(test_model("greet"), name)$greeting
  names <- c("\U0001d11e", iconv("Jos\u00e9", "UTF-8", "latin1"), "")
  expect_identical(greet(names), paste0("\u00a1Hola \U0001f600 ", c("\U0001d11e", "Jos\u00e9", "")))
  invalid <- rawToChar(as.raw(c(0x4a, 0xe9)))
  Encoding(invalid) <- "UTF-8"
  expect_refused(greet(c("a", invalid)), "string 2 of inputs is not valid text")
  expect_refused(greet(1), "the model takes strings")
})

test_that("objects that are not plain numbers are refused", {
  expect_refused(through("double", Sys.Date()), 'input "in_double": it has the class Date')
  for (object in list(1i, sum, globalenv(), list(1), quote(x), as.POSIXlt("2020-01-01"))) {
    expect_error(through("double", object), class = "sardonyx_input_error")
  }
})

test_that("sequences, maps and optionals are lists, named vectors and NULL", {
  model <- test_model("containers")
  inputs <- list(parts = list(1:2, 3), features = c(b = 2, a = 1), maybe = NULL)
  expected <- list(joined = c(1, 2, 3), vector = cbind(1, 2), given = FALSE, same = list(c(1, 2), 3), none = NULL)
  expect_identical(run_model(model, inputs), expected)
  changed <- function(name, value) run_model(model, replace(inputs, name, list(value)))
  expect_true(changed("maybe", 1)$given)
  expect_refused(changed("parts", 1:2), "a list in R")
  expect_refused(changed("parts", list(1, "a")), "item [[2]]")
  expect_refused(changed("features", 1:2), "a named vector in R")
  expect_refused(changed("features", c(a = 1, a = 2)), "a name of its own")
})

test_that("a classifier's maps have scikit-learn's probabilities", {
  results <- run_model(test_model("iris_maps"), rbind(c(5, 3.5, 1.5, 0.25), c(6, 2.75, 4.25, 1.25)))
  expect_identical(results$output_label, c("setosa", "versicolor"))
  expected <- c(setosa = 0.00963985, versicolor = 0.93997270, virginica = 0.05038745)
  expect_equal(results$output_probability[[2]], expected, tolerance = 1e-5)
})
