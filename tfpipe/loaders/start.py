"""Run as a script, it becomes a worker. It finds tfpipe where the trainer does."""

import pickle
import sys

if __name__ == "__main__":
    numbers, *sys.path[:] = sys.argv[1:]
    for set_up in pickle.load(sys.stdin.buffer):
        set_up()

    from tfpipe.loaders import worker

    worker.main(*map(int, numbers.split()))
