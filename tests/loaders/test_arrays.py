import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfpipe

X = np.arange(500.0).reshape(-1, 1)


def _model(seen):
    class Noting(keras.layers.Layer):
        def call(self, x):
            if tf.executing_eagerly():
                seen.append(x.numpy().ravel().tolist())
            return x

    model = keras.Sequential([keras.Input([1]), Noting(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.0), "mse", run_eagerly=True)
    return model


def test_fit_shuffles_the_examples_anew_in_each_epoch():
    model = _model(seen := [])
    model.fit(tfpipe.optimize((X, X)), epochs=2, verbose=0)
    first, second = seen[-32:-16], seen[-16:]
    for epoch in (first, second):
        assert sorted(n for batch in epoch for n in batch) == X.ravel().tolist()
        assert all(np.ptp(batch) > 100 for batch in epoch)
    assert sorted(map(sorted, first)) != sorted(map(sorted, second))


def test_evaluate_and_predict_keep_the_order():
    model, weights = _model([]), X.ravel() % 3
    assert model.evaluate(tfpipe.optimize((X, -X, weights)), verbose=0) == pytest.approx(
        model.evaluate(X, -X, sample_weight=weights, verbose=0)
    )
    for data in (X, tf.constant(X), (X, None), (X, X, None)):
        predicted = model.predict(tfpipe.optimize(data, batch_size=200), verbose=0)
        np.testing.assert_array_equal(predicted, model.predict(X, batch_size=200, verbose=0))


def test_several_inputs():
    batches = list(tfpipe.optimize(({"a": X, "b": X.astype(int)}, [X, X]), batch_size=300))
    assert [len(x["a"]) for x, _ in batches] == [300, 200]
    assert (batches[0][0]["a"].dtype, batches[0][0]["b"].dtype) == (np.float32, int)


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (iter([X]), "from_generator"),
        (lambda: [X], "from_generator"),
        ([1, 2], "np.asarray"),
        ((X, X, X, X), "np.asarray"),
        ("train.tfrecord", "not str"),
        (None, "not NoneType"),
        (range(3), "PyDataset`"),
    ],
)
def test_anything_else_is_told_what_to_write(data, advice):
    with pytest.raises(TypeError, match=advice):
        tfpipe.optimize(data)


def test_bad_arrays_and_sizes():
    with pytest.raises(ValueError, match=r"\[500, 499\]"):
        tfpipe.optimize((X, X[1:]))
    with pytest.raises(ValueError, match="batch_size=0"):
        tfpipe.optimize(X, batch_size=0)
    with pytest.raises(ValueError, match="makes its own batches"):
        tfpipe.optimize(tf.data.Dataset.range(3), batch_size=2)


def test_a_pass_keeps_its_order_across_validation_on_the_same_arrays():
    model, data = _model(seen := []), tfpipe.optimize((X, X), batch_size=50)
    marks = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: trained.extend(seen[-1])
    )
    trained = []
    model.fit(data, epochs=5, steps_per_epoch=2, validation_data=data, callbacks=[marks], verbose=0)
    assert sorted(trained) == X.ravel().tolist()


def test_a_frame_with_several_kinds_of_number():
    frame = pd.get_dummies(pd.DataFrame({"size": [1.5, 2], "kind": ["a", "b"]}))
    ((x, y),) = tfpipe.optimize((frame, frame["size"]))
    assert (x.dtype, x.tolist(), y.shape) == (np.float32, [[1.5, 1, 0], [2, 0, 1]], (2, 1))
