"""One module per family of causes. A rule reads a `Case` and answers with an `Explanation`."""
