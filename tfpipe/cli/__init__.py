"""Flags, exit codes and printing."""
