"""The passes, in the order in which they run."""

from tfpipe.passes.body import (
    crop_parts,
    crop_rows,
    decode_crop,
    decode_scaled,
    draw,
    kernel,
    name_bad_files,
    scale_first,
    shapes_first,
    split_maps,
    split_words,
    vectorize,
    widen_last,
)
from tfpipe.passes.cache import as_table, by_key, on_disk, plain
from tfpipe.passes.place import python_workers, remote
from tfpipe.passes.schedule import (
    batch_draws,
    batch_map,
    chunks,
    fixed_threads,
    kernel_loop,
    key_batches,
    overlap_reads,
    parallel_map,
    parallel_read,
    prefetch,
    python_chunks,
    same_length,
    same_thread,
    shuffle_first,
)
from tfpipe.passes.source import csv_lines, generator_rows, keys, single_elements

MEMORY_CACHES = [as_table.run, plain.run, by_key.run]  # fastest first; one at most applies

PASSES = [
    # What is to be kept, and the reading that leads up to it.
    generator_rows.run,
    single_elements.run,
    csv_lines.run,
    scale_first.run,
    crop_parts.of_floats,
    split_maps.run,
    parallel_read.run,
    parallel_read.in_fixed_order,
    overlap_reads.run,
    decode_scaled.run,
    remote.run,
    on_disk.run,
    split_words.run,
    *MEMORY_CACHES,
    # What is left to do in every epoch.
    python_workers.run,
    python_chunks.run,
    keys.run,
    shapes_first.run,
    draw.run,
    crop_parts.of_any_type,
    widen_last.run,
    decode_crop.run,
    vectorize.with_a_kernel,
    vectorize.run,
    crop_rows.run,
    shuffle_first.run,
    chunks.run,
    kernel_loop.run,
    batch_map.run,
    parallel_map.run,
    batch_draws.run,
    kernel.run,
    key_batches.run,
    same_thread.run,
    same_length.run,
    prefetch.run,
    fixed_threads.run,
    name_bad_files.run,
]
