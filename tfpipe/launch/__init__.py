"""Runs a user's script in a child process, under a watcher, without letting it change files."""
