"""Passes that spell the start of a pipeline in the one way that the others understand."""
