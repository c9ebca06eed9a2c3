import multiprocessing
from pathlib import Path

import pytest

from tests.convert import legacy
from tests.convert.scripts import rewritten, runnable, script
from tests.datasets import png, write_records


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, numbers in {"a": range(9), "b": range(9, 14), "c": range(14, 23)}.items():
        for suffix, compression in {".tfrecords": "", ".gz": "GZIP"}.items():
            write_records(folder / (name + suffix), numbers, compression)
        rows = "".join(f"{number},{number / 4},w{number}\n" for number in numbers)
        Path(folder, f"{name}.csv").write_text("id,x,word\n" + rows)
        fixed = b"".join(bytes([number] * 5) for number in numbers)
        Path(folder, f"{name}.bin").write_bytes(b"HH" + fixed + b"F")
    for number in range(7):
        Path(folder, f"{number}.png").write_bytes(png(number))
    return folder


@pytest.fixture(scope="session")
def tf1(data):
    """Calls a function of `legacy` on a script, in TensorFlow 1's graph mode."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield lambda function, source, *more: pool.apply_async(function, (source, data, *more)).get(
            timeout=120
        )


@pytest.fixture
def streams(tf1):
    """Draws from real queues and from the converted script, and compares all but the values."""

    def draw(*parts, limit=40, convert=rewritten):
        source = parts[0] if isinstance(parts[0], dict) else script(*parts)
        queues = tf1(legacy.stream_of, runnable(source), limit)
        converted = tf1(legacy.stream_of, convert(source), limit)
        assert queues.has_queues and queues.batches
        assert not converted.has_queues
        assert (converted.kind, converted.specs) == (queues.kind, queues.specs)
        assert (converted.ended, len(converted.batches)) == (queues.ended, len(queues.batches))
        return queues, converted

    return draw


@pytest.fixture
def same_order(streams):
    def check(*parts, **options):
        queues, converted = streams(*parts, **options)
        assert converted.batches == queues.batches

    return check


@pytest.fixture
def same_examples(streams):
    def check(*parts, **options):
        queues, converted = streams(*parts, **options)
        assert queues.ended
        assert sorted(converted.examples()) == sorted(queues.examples())
        return converted

    return check
