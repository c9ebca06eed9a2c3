"""The description of a tf.data pipeline that passes rewrite."""
