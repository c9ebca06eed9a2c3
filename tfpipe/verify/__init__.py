"""Shows whether a converted script yields the same data as the original.

In a child process, `watcher` stops the script at its first step, `ends` finds its pipelines and
`draw` samples them. In the parent, `pairing` matches them up and `compare` judges each pair.
"""
