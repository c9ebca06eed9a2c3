"""Source to source: queue pipelines become tf.data. Nothing here loads TensorFlow."""
