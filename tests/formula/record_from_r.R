# Records r_cases.json from r_cases.txt. Run it with Rscript in this folder, in an en_US.UTF-8 locale.
# r_data.csv holds the data of ../reference/formulas.json. Rows 1 to 10 are fitted, 11 and 12 predicted.
library(splines)
d <- read.csv("r_data.csv", check.names = FALSE, encoding = "UTF-8")
d$g <- factor(d$g, c("mid", "low", "high"))
d$size <- ordered(d$size, c("S", "M", "L"))
d$spare <- factor(d$spare, c("none", "p", "q", "r"))
d$day <- as.Date(d$day)

text <- function(x) paste0("[", paste(encodeString(x, quote = '"'), collapse = ", "), "]")
numbers <- function(x) paste0("[", paste(ifelse(is.na(x), "null", sprintf("%.13g", x)), collapse = ","), "]")

matrix_of <- function(frame) {
  for (name in names(frame)) if (is.ordered(frame[[name]])) frame[[name]] <- as.integer(frame[[name]])
  model.matrix(attr(frame, "terms"), frame)[, -1, drop = FALSE]
}

record <- function(line) {
  expanded <- terms(as.formula(line), data = d[c("y", "x", "z", "g", "h")])
  labels <- attr(expanded, "term.labels")
  formula <- reformulate(if (length(labels)) labels else "1", response = "y")
  frame <- model.frame(formula, d[1:10, ], na.action = na.pass)
  fitted <- attr(frame, "terms")
  x <- matrix_of(frame)
  new <- tryCatch(
    numbers(t(matrix_of(model.frame(fitted, d[11:12, ], na.action = na.pass, xlev = .getXlevels(fitted, frame))))),
    error = function(e) "null"
  )
  sprintf(
    '{"formula": %s, "terms": %s, "columns": %s, "x": %s, "new": %s}', encodeString(line, quote = '"'),
    text(attr(fitted, "term.labels")), text(as.character(colnames(x))), numbers(t(x)), new
  )
}

cases <- suppressWarnings(vapply(readLines("r_cases.txt", encoding = "UTF-8"), record, ""))
words <- c(
  "a b", "a_b", "a-b", "a.b", "ab", "aB", "Ab", "AB", "a1", "a10", "a2", "_a", "-1", "+1", "1", "10", "2", "<5", ">5",
  "(a)", "[a]", "a/b", "a&b", "a,b", "$", "€", "%", "#", "@", "a'b", " a", "øl", "ol", "oz", "öl", "Øl", "ól", "pa",
  "Straße", "Strasse", "Strast", "æble", "aeble", "afa", "åa", "Ärger", "é", "è", "ê", "ë", "e", "É", "f", "łza",
  "lz", "ma", "ñu", "nu", "nz", "ça", "cb", "z", "Z", "α", "я", "°C", "~", "=", "*", "?", "!", ":", "日本"
)
writeLines(
  c(sprintf('{"sorted": %s, "cases": [', text(sort(words))), paste(cases, collapse = ",\n"), "]}"), "r_cases.json"
)
