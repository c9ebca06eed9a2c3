"""Rewrites of a Pipeline, one to a file."""
