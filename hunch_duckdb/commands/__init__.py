"""`run`, `results`, `test`, `diff` and `lint` as functions. The command line is a shell over them."""
