"""The second witness: a trace by the TensorFlow profiler, and what it shows."""
