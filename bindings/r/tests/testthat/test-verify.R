test_that("a Model Zoo folder passes, and so does its archive", {
  report <- verify(zoo_folder)
  expect_true(report$passed)
  expect_output(print(report), "1 passed, 0 failed")

  archive <- tempfile(fileext = ".tar.gz")
  previous <- setwd(dirname(zoo_folder))
  on.exit(setwd(previous))
  utils::tar(archive, "iris", compression = "gzip")
  expect_true(verify(archive)$passed)
  expect_identical(load_test_data(archive), load_test_data(zoo_folder))
})

test_that("a wrong element fails, unless the tolerance allows it", {
  copy <- tempfile()
  dir.create(copy)
  file.copy(zoo_folder, copy, recursive = TRUE, copy.mode = FALSE)
  path <- file.path(copy, "iris", "test_data_set_0", "output_1.pb")
  # The file ends with the last probability, which is 0.93.
  writeBin(c(head(readBin(path, "raw", 1e4), -4), writeBin(0.5, raw(), size = 4, endian = "little")), path)

  report <- verify(copy)
  expect_false(report$passed)
  mismatch <- report$models[[1]]$sets[[1]]$mismatches[[1]]
  expect_identical(mismatch$output, "probabilities")
  expect_identical(mismatch$worst[c("index", "expected")], list(index = list(2, 2), expected = 0.5))
  expect_true(verify(copy, atol = 0.5)$passed)
  expect_true(verify(copy, rtol = 1L)$passed)
  expect_refused(verify(copy, rtol = -1), "`rtol`")
})

test_that("a path without models fails", {
  expect_false(verify(tempfile())$passed)
  expect_error(load_test_data(tempfile()), class = "sardonyx_file_error")
})

test_that("test data is read as R's arrays", {
  sets <- load_test_data(zoo_folder)
  expect_named(sets, "test_data_set_0")
  expect_identical(sets[[1]]$inputs$X, rbind(c(5, 3.5, 1.5, 0.25), c(6, 2.75, 4.25, 1.25), c(6.5, 3, 5.5, 2)))
  expect_identical(sets[[1]]$outputs$label, c("setosa", "versicolor", "virginica"))
})
