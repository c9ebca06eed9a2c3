"""From expressions to machine code, and from machine code to an op that TensorFlow runs."""
