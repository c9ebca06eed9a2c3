"""Tells a local disk from storage whose reads wait on a network."""

from pathlib import Path

import psutil

_LOCAL_FILE_SYSTEMS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"),
    *("apfs", "hfs", "ntfs"),
}


def is_local(path: str) -> bool:
    """False for URLs, NFS, FUSE and anything else not known to be a local disk."""
    if "://" in path:
        return False
    file = Path(path).resolve()
    # Of two mounts at one place, the later hides the earlier.
    mounts = [
        m for m in psutil.disk_partitions(all=True)[::-1] if file.is_relative_to(m.mountpoint)
    ]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype.lower() in _LOCAL_FILE_SYSTEMS
