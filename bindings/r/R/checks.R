# The native code returns an error as a condition, since R must not jump over it.
or_stop <- function(result) {
  if (inherits(result, "sardonyx_error")) stop(result)
  result
}

stop_input <- function(..., hint = NULL) {
  message <- paste0(..., if (!is.null(hint)) paste0("\n  hint: ", hint))
  stop(errorCondition(message, class = c("sardonyx_input_error", "sardonyx_error")))
}

is_string <- function(x) is.character(x) && length(x) == 1 && !is.na(x)

is_size <- function(x) is.numeric(x) && !is.object(x) && length(x) == 1 && !is.na(x) && x >= 0

as_path <- function(path) {
  if (!is_string(path)) stop_input("`path` must be one string")
  path <- enc2native(path.expand(path))
  if (!validUTF8(path)) stop_input("`path` is not UTF-8")
  path
}

wants_integer64 <- function(int64) {
  if (identical(int64, "double")) return(FALSE)
  if (!identical(int64, "integer64")) stop_input('`int64` must be "double" or "integer64"')
  # Without its methods, an integer64 would print and compute as a meaningless double.
  if (!requireNamespace("bit64", quietly = TRUE)) {
    stop_input('`int64 = "integer64"` needs the package bit64', hint = 'install.packages("bit64")')
  }
  TRUE
}
