"""Runs the user's Python on threads or in processes. A worker imports this, so no TensorFlow."""
