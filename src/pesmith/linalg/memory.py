"""How much memory a computation may take."""

from pathlib import Path


def _cgroup_limits() -> list[int]:
    """The limits that a container or a batch system has put on this process, in bytes."""
    membership = Path("/proc/self/cgroup")
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        folder = Path("/sys/fs/cgroup", controllers, group.lstrip("/"))
        files = (place / name for place in (folder, *folder.parents))
        limits += [file.read_text().strip() for file in files if file.exists()]
    return [int(limit) for limit in limits if limit.isdigit()]


def default_budget() -> float:
    """Half the machine, or half of what this job is allowed, in bytes."""
    import psutil

    return min([psutil.virtual_memory().total, *_cgroup_limits()]) / 2
