"""Every private TensorFlow name that tfpipe uses."""
