//! Bytes to lines, prefixes and tracebacks. Knows no rule.
