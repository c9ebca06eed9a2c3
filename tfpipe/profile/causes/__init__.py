"""One module for each cause. Its `diagnose` returns None unless that cause holds."""
