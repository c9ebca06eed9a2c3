"""What the machine offers. Nothing here loads TensorFlow."""
