"""Learn a steering angle from camera frames, with the input queues of 2016.

This is the "before" picture. Today's TensorFlow cannot run it until
`tfpipe convert` has.
"""
from __future__ import division
from __future__ import print_function

import io
import os
import time

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw
from skimage import data as photographs

flags = tf.app.flags
flags.DEFINE_string('data_dir', 'steering_data', 'Where the TFRecords are kept.')
flags.DEFINE_integer('frames', 8192, 'How many frames to make on first use.')
flags.DEFINE_integer('steps', 400, 'How many batches to train on.')
FLAGS = flags.FLAGS

HEIGHT, WIDTH = 66, 200
BATCH_SIZE = 128
NUM_FILES = 4


def make_frame(photo, angle, rng):
    """A piece of a photograph, with lane markings that bend by the angle."""
    left = rng.randint(photo.width - WIDTH)
    top = rng.randint(photo.height - HEIGHT)
    frame = photo.crop((left, top, left + WIDTH, top + HEIGHT))
    distance = np.linspace(0, 1, 12)
    for side in (-1, 1):
        xs = WIDTH / 2 + side * (60 - 45 * distance) + 70 * angle * distance ** 2
        ys = HEIGHT * (1 - distance)
        ImageDraw.Draw(frame).line(list(zip(xs, ys)), fill=(255, 230, 0), width=5)
    jpeg = io.BytesIO()
    frame.save(jpeg, 'JPEG', quality=90)
    return jpeg.getvalue()


def make_records(data_dir, frames):
    """Returns the paths of the TFRecord files, and writes those that are missing."""
    if not os.path.isdir(data_dir):
        os.makedirs(data_dir)
    photos = [Image.fromarray(load()) for load in (
        photographs.astronaut, photographs.chelsea, photographs.coffee, photographs.rocket)]
    paths = [os.path.join(data_dir, 'drive-%d-%d.tfrecords' % (frames, i))
             for i in xrange(NUM_FILES)]
    for i, path in enumerate(paths):
        if os.path.exists(path):
            continue
        rng = np.random.RandomState(i)
        with tf.python_io.TFRecordWriter(path + '.part') as writer:
            for _ in xrange(frames // NUM_FILES):
                angle = rng.uniform(-1, 1)
                jpeg = make_frame(photos[rng.randint(len(photos))], angle, rng)
                example = tf.train.Example()
                example.features.feature['label'].float_list.value.append(angle)
                example.features.feature['image'].bytes_list.value.append(jpeg)
                writer.write(example.SerializeToString())
        os.rename(path + '.part', path)
    return paths


def read_and_decode(filename_queue):
    reader = tf.TFRecordReader()
    _, serialized_example = reader.read(filename_queue)
    features = tf.parse_single_example(
        serialized_example,
        features={
            'label': tf.FixedLenFeature([], tf.float32),
            'image': tf.VarLenFeature(tf.string),
        })
    return features['label'], features['image']


def inputs(filenames):
    filename_queue = tf.train.string_input_producer(filenames)
    label, image = read_and_decode(filename_queue)
    image = tf.image.decode_jpeg(image.values[0], channels=3)
    image = tf.cast(image, tf.float32) / 255.  # pixels from 0 to 1
    image.set_shape([HEIGHT, WIDTH, 3])
    # Neighbouring frames look alike, so mix them.
    image_batch, label_batch = tf.train.shuffle_batch(
        [image, label], batch_size=BATCH_SIZE, num_threads=8,
        capacity=2000, min_after_dequeue=1000)
    return image_batch, label_batch


def weights_and_bias(name, shape):
    weights = tf.truncated_normal(shape, stddev=np.sqrt(2 / np.prod(shape[:-1])))
    return (tf.Variable(weights, name=name + '_weights'),
            tf.Variable(tf.zeros(shape[-1:]), name=name + '_bias'))


def conv(name, x, size, stride, channels):
    weights, bias = weights_and_bias(name, [size, size, int(x.get_shape()[3]), channels])
    return tf.nn.relu(tf.nn.conv2d(x, weights, [1, stride, stride, 1], 'VALID') + bias)


def dense(name, x, units):
    weights, bias = weights_and_bias(name, [int(x.get_shape()[1]), units])
    return tf.matmul(x, weights) + bias


def predict_angle(frames, keep_prob):
    net = conv('conv1', frames, size=4, stride=4, channels=8)
    net = conv('conv2', net, size=3, stride=3, channels=16)
    net = tf.reshape(net, [-1, int(np.prod(net.get_shape().as_list()[1:]))])
    net = tf.nn.dropout(tf.nn.relu(dense('hidden', net, 64)), keep_prob)
    return tf.squeeze(dense('angle', net, 1), [1])


def main(_):
    image_batch, label_batch = inputs(make_records(FLAGS.data_dir, FLAGS.frames))

    x = tf.placeholder(tf.float32, [None, HEIGHT, WIDTH, 3], name='frames')
    y = tf.placeholder(tf.float32, [None], name='angles')
    keep_prob = tf.placeholder(tf.float32, name='keep_prob')
    loss = tf.reduce_mean(tf.square(predict_angle(x, keep_prob) - y))
    train_op = tf.train.AdamOptimizer(1e-3).minimize(loss)

    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess=sess, coord=coord)

        start = time.time()
        for step in xrange(1, FLAGS.steps + 1):
            images, labels = sess.run([image_batch, label_batch])
            _, loss_value = sess.run([train_op, loss],
                                     feed_dict={x: images, y: labels, keep_prob: 0.9})
            if step == 1 or step % 50 == 0:
                print('step %d: loss %.4f' % (step, loss_value))
        print('%.0f examples/s' % (FLAGS.steps * BATCH_SIZE / (time.time() - start)))

        coord.request_stop()
        coord.join(threads)


if __name__ == '__main__':
    tf.app.run()
