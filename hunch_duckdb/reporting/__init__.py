"""Results as text for a terminal, Markdown, JUnit and HTML. Nothing here prints."""
