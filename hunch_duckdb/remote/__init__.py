"""Sending requests to hosted engines: HTTP, retries, rate limits and the cap on spend."""
