"""Reads a graph of TensorFlow 1 queues, and builds the same stream with tf.data."""
