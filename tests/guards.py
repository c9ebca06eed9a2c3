"""Removes one guard at a time from a copy of the package, and checks that a test then fails.

Run it with `python -m tests.guards`. It exits 1 if any removal goes unnoticed.
"""

import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]

# The file, the guard, what takes its place, and the test that must notice.
GUARDS = [
    ("pipeline/effects.py", "return Effects.DRAWS if seed == 0 and seed2 == 0 else Effects.SEEDED", "return Effects.NONE", "test_random_ops_draw_once_for_each_example"),
    ("pipeline/effects.py", "Effects.DRAWS if seed == 0 and seed2 == 0 else Effects.SEEDED", "Effects.DRAWS", "test_a_seeded_crop_and_flip_is_vectorized_like_any_other"),
    ("pipeline/effects.py", "declared\n        return Effects.OPAQUE", "declared\n        return Effects.NONE", "test_python_runs_as_often_and_in_the_same_order"),
    ("pipeline/effects.py", "a dataset\n        return Effects.OPAQUE", "a dataset\n        return Effects.NONE", "test_a_dataset_that_a_function_is_handed_is_not_cached"),
    ("pipeline/effects.py", "graphs.may_change(outer)", "False", "test_a_fed_tensor_that_a_map_captures_is_not_cached"),
    ("_tf/datasets.py", "is False and not any(seeds)", "is False and False", "test_a_split_after_one_unseeded_shuffle_does_not_leak"),
    ("rewriting/caching.py", "            return False\n    return True", "            return False\n    return False", "test_python_that_changes_an_array_does_not_change_the_cache"),
    ("passes/cache/plain.py", "ends_in_reader and tf.executing_eagerly()", "False", "test_a_full_cache_is_still_sharded_by_file"),
    ("passes/cache/as_table.py", "not pipeline.before(end).effects.is_orderless", "False", "test_not_where_the_order_is_bound"),
    ("cache/by_key.py", "<= self._cap", "<= 2**62", "test_the_cap_holds_when_the_estimate_is_wrong"),
    ("rewriting/context.py", "self.errors_are_skipped or trees.skips_errors(source)", "False", "test_errors_are_skipped_one_example_at_a_time_behind_a_shuffle"),
    ("rewriting/rewrite.py", "not site.context.cuts_draws_short", "True", "test_nothing_reads_ahead_of_where_an_epoch_is_cut_short"),
    ("passes/body/decode_crop.py", "_MARGIN = 4", "_MARGIN = 0", "test_every_window_of_every_kind_is_exact"),
    ("passes/body/decode_crop.py", "jpegs.is_whole(encoded)", "tf.io.is_jpeg(encoded)", "test_a_file_that_is_cut_short_or_too_small_still_fails"),
    ("passes/body/decode_scaled.py", "site.settings.approximate", "True", "test_only_when_asked"),
    ("passes/body/widen_last.py", " or t.shape != []", "", "test_only_moves_overtake_the_cast"),
    ("passes/body/vectorize.py", "not shapes.hold(inputs)", "False", "test_the_result_is_the_originals"),
    ("pipeline/vectorize.py", "    if not checks:", "    if True:", "test_raw_records_of_unequal_length"),
    ("pipeline/rounding.py", "if not is_float or op.type", "if op.type", "test_a_mean_that_is_cast_to_bytes_is_left"),
    ("pipeline/rounding.py", 'return "Mul" in (a.type, b.type)', "return False", "test_products_that_tensorflow_regroups_are_left_ahead_of_a_cast"),
    ("rewriting/maps.py", "or rounding.is_magnified(stage.body.ops, floats)", "", "test_a_mean_is_left_if_a_later_map_rounds"),
    ("kernels/accesses.py", 'expr.node("umin", I32, place, last)', "place", "test_a_place_outside_the_image_is_never_read"),
    ("kernels/native/store.py", "if seal == _seal(key, code) else", "if True else", "test_damaged_code_is_not_loaded"),
    ("cache/gate.py", "    tf.io.gfile.remove(_GATE)\n", "", "test_a_job_that_ends_while_the_cache_fills_exits"),
]  # fmt: skip


def is_noticed(file, guard, instead, test):
    with tempfile.TemporaryDirectory() as folder:
        for part in ("tfpipe", "tests"):
            shutil.copytree(ROOT / part, Path(folder, part))
        shutil.copy(ROOT / "pyproject.toml", folder)
        path = Path(folder, "tfpipe", file)
        assert path.read_text().count(guard) == 1, f"{file} no longer holds {guard!r} once"
        path.write_text(path.read_text().replace(guard, instead))
        (holder,) = (p for p in Path(folder).rglob("test_*.py") if f"def {test}(" in p.read_text())
        command = [sys.executable, "-m", "pytest", "-x", f"{holder}::{test}"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 1


if __name__ == "__main__":
    with ThreadPoolExecutor(2) as pool:
        noticed = list(pool.map(lambda guard: is_noticed(*guard), GUARDS))
    for (file, _, _, test), failed in zip(GUARDS, noticed, strict=True):
        print("noticed" if failed else "MISSED ", file, test)
    sys.exit(not all(noticed))
