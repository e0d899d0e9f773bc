"""A source's rows with the pipeline that judges them, as the command line works on them."""
