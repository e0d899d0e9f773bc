"""From rows to decisions: select, prepare, key, look up, fetch what is missing, decide."""
