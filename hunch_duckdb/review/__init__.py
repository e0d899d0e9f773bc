"""Getting gold from people. The terminal, a sheet and the page share one queue and one review file."""
