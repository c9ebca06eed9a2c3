"""The ceilings of the machine: the link to the GPU, the disk, decoding and arithmetic."""
