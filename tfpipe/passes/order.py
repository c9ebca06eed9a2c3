"""The passes, in the order in which they run."""

from tfpipe.passes import (
    batch_map,
    cache_as_table,
    cache_by_key,
    cache_in_memory,
    cache_on_disk,
    crop_parts,
    crop_rows,
    decode_crop,
    decode_scaled,
    fixed_threads,
    name_bad_files,
    overlap_reads,
    parallel_map,
    parallel_read,
    prefetch,
    remote,
    scale_first,
    shuffle_first,
    split_maps,
    vectorize,
    warp_images,
    widen_last,
)
from tfpipe.passes.outcome import Pass

_DECODES_ONCE = "later epochs skip the decoding"
_NOT_STACKED = "whole images are not copied only to be cropped"

PASSES = [
    Pass("scale first", scale_first.run, "a cache can then hold the scaled image"),
    Pass("crop parts", crop_parts.of_floats, _NOT_STACKED),
    Pass("split maps", split_maps.run, "the pure part can be cached and run in parallel"),
    Pass("parallel read", parallel_read.run, "threads help only where reads wait or do work"),
    Pass("overlap reads", overlap_reads.run, "opening a file waits, and other reads need not"),
    Pass("reduced scale", decode_scaled.run, "a resize discards most of the pixels"),
    Pass("service", remote.run, "other machines' cores do the work"),
    Pass("disk cache", cache_on_disk.run, "later epochs and later runs skip the decoding"),
    Pass("cache", cache_as_table.run, "later epochs only copy"),
    Pass("cache", cache_in_memory.run, _DECODES_ONCE),
    Pass("cache", cache_by_key.run, _DECODES_ONCE),
    Pass("crop parts", crop_parts.of_any_type, _NOT_STACKED),
    Pass("widen last", widen_last.run, "bytes move faster than floats"),
    Pass("decode crop", decode_crop.run, "the crop discards the other pixels", may_not_pay=True),
    Pass("vectorize", vectorize.run, "one op call serves the whole batch", may_not_pay=True),
    Pass("crop rows", crop_rows.run, "a row is copied at once"),
    Pass("shuffle first", shuffle_first.run, "the buffer holds less, and fills sooner"),
    Pass("batch map", batch_map.run, "fewer hand-offs between threads", may_not_pay=True),
    Pass("parallel map", parallel_map.run, "other cores share the work", may_not_pay=True),
    Pass("warp images", warp_images.run, "each pixel's position is worked out once"),
    Pass("prefetch", prefetch.run, "the next batch is made during the step"),
    Pass("fixed threads", fixed_threads.run, "nothing is left to tune, and timing costs"),
    Pass("name bad files", name_bad_files.run, "TensorFlow's own error names no file"),
]
