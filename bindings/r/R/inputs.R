# Replaces factors with their labels and makes all text UTF-8, which the native code takes for granted.
# `place` is evaluated only for an error.
as_plain <- function(x, place) {
  if (is.list(x)) return(as_plain_list(x, place))
  if (!is.atomic(x)) return(x)
  if (is.factor(x)) x <- structure(levels(x)[x], dim = dim(x), names = names(x))
  if (is.character(x)) x <- as_utf8(x, place)
  if (!is.null(names(x))) names(x) <- as_utf8(names(x), paste0("names(", place, ")"))
  x
}

as_plain_list <- function(x, place) {
  classes <- oldClass(x)
  x <- unclass(x)
  keys <- names(x)
  for (i in seq_along(x)) {
    # Most inputs are arrays of doubles, and a call for each would take longer than a small model.
    if (is.double(x[[i]]) && is.null(names(x[[i]]))) next
    x[i] <- list(as_plain(x[[i]], paste0(place, "[[", if (is.null(keys)) i else dQuote(keys[i], FALSE), "]]")))
  }
  # A name that is not valid text names no input, which is reported later.
  if (!is.null(keys)) names(x) <- enc2utf8(keys)
  oldClass(x) <- classes
  x
}

# enc2utf8() alone would replace a byte that is invalid in the locale with text such as "<e9>".
as_utf8 <- function(x, place) {
  is_native <- Encoding(x) == "unknown"
  utf8 <- enc2utf8(x)
  utf8[is_native] <- iconv(x[is_native], "", "UTF-8")
  invalid <- which(is.na(utf8) != is.na(x) | !validUTF8(utf8))
  if (length(invalid) > 0) {
    hint <- "declare its Encoding(), or convert it with iconv()"
    stop_input("string ", invalid[1], " of ", place, " is not valid text", hint = hint)
  }
  utf8
}
