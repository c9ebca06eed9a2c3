import pytest
import tensorflow as tf

from tests.datasets import png, write_records
from tfpipe.bench import decode, files
from tfpipe.bench.outcome import BadInput


@pytest.fixture
def measure(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "_BUDGET_S", 0.05)
    monkeypatch.setattr(decode, "_LONGEST_PASS_S", 60)
    return lambda: decode.measure(tmp_path, files.under(tmp_path), lambda text: None)


def test_images_are_known_by_their_content(tmp_path, measure):
    jpeg = tf.io.encode_jpeg(tf.zeros([10, 20, 3], tf.uint8)).numpy()
    (tmp_path / "a.JPG").write_bytes(jpeg)
    (tmp_path / "b.jpg").write_bytes(png(0, (20, 20, 1)))
    (tmp_path / "cut.jpg").write_bytes(jpeg[:50])
    (tmp_path / "labels.csv").write_text("BMW,1\n")
    (tmp_path / "other.bin").write_bytes(bytes(99))
    result = measure()
    assert result.formats == {"JPEG": 1, "PNG": 1}
    assert result.mean_megapixels == pytest.approx(300 / 1e6)
    assert "1 of the 3 images" in result.notes[0].text


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_images_in_records(tmp_path, measure, compression):
    write_records(tmp_path / "train-0", range(5), compression)
    assert measure().formats == {"PNG": 5}


def test_the_timed_loop_decodes_every_image_in_every_pass():
    sample = [png(0, (2, 3, 3)), png(1, (4, 5, 1))]
    assert decode._decode_in_turn(sample, 3) == 3 * (6 + 20)


def test_no_images(tmp_path, measure):
    (tmp_path / "labels.csv").write_text("a,1\n")
    with pytest.raises(BadInput, match="found no JPEG"):
        measure()
