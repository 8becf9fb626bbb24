"""What the disk under a folder can take."""

import os
from pathlib import Path

LEAST_FREE_BYTES = 8_000_000
"""A disk with less counts as full, so that the ledger and git are not cut off in the middle of a write."""
LEAST_FREE_FILES = 100
NETWORK_FILE_SYSTEMS = frozenset((
    "9p", "afpfs", "afs", "ceph", "cifs", "davfs", "fuse.glusterfs", "fuse.rclone", "fuse.s3fs", "fuse.sshfs", "gpfs",
    "lustre", "nfs", "nfs4", "smb3", "smbfs", "vboxsf", "webdav",
))  # fmt: skip


def disk_shortage(folder: Path) -> str | None:
    """Say what the folder's disk has run out of, or return None if it has room. The folder need not exist yet."""
    disk = os.statvfs(folder if folder.exists() else next(path for path in folder.parents if path.exists()))
    # A file system that sets no bound reports a total of zero.
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES:
        return f"less than {LEAST_FREE_BYTES // 1_000_000} MB is free under {folder}"
    if disk.f_files and disk.f_favail < LEAST_FREE_FILES:
        return f"fewer than {LEAST_FREE_FILES} more files fit under {folder}"
    return None


def network_file_system(folder: Path) -> str | None:
    """Return the kind of network file system that the folder is on, or None if its disk is local."""
    import psutil

    real = folder.resolve()
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[path] for path in (real, *real.parents) if path in kinds), None)
    return kind if kind in NETWORK_FILE_SYSTEMS else None
