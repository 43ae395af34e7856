library(testthat)
library(sardonyx)

test_check("sardonyx")
