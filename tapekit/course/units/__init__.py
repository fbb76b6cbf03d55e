"""One module or package for each lesson, each with a `lesson`. They are found by listing this folder."""
