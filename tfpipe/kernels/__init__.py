"""Compiles the ops of a map body into native kernels. Each op has one rule, in `rules/`."""
