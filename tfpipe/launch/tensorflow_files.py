"""Points TensorFlow's native file access at the scratch folder: gfile, writers, and ops."""

from tfpipe._tf import native_files
from tfpipe.launch import tensorflow_ops
from tfpipe.launch.scratch import Scratch
from tfpipe.launch.tensorflow_paths import Paths


def redirect(scratch: Scratch) -> None:
    paths = Paths(scratch)
    native_files.redirect(
        {
            **dict.fromkeys(native_files.READERS, (paths.to_read,)),
            **dict.fromkeys(native_files.FINGERPRINTERS, (paths.of_saved_model,)),
            "CheckpointReader": (paths.of_checkpoint,),
            "WritableFile": (paths.to_write,),
            "RecordWriter": (paths.to_replace,),
            "Save": (paths.to_replace,),  # makes the folder of a SavedModel
            "EventsWriter": (paths.to_replace,),
            "CopyFile": (paths.to_read, paths.to_write),
        }
    )
    native_files.replace(
        {
            "CreateDir": paths.make_folder,
            "RecursivelyCreateDir": paths.make_folder,
            "DeleteFile": paths.remove,
            "DeleteRecursively": paths.remove,
            "RenameFile": paths.rename,
            "GetChildren": paths.children,
            "GetMatchingFiles": paths.matching,
        }
    )
    native_files.redirect_traces(paths.to_replace)
    tensorflow_ops.redirect(paths)
