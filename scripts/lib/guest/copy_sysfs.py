"""Copies the parts of this host that describe its RDMA stack into the folder given."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CLASSES = ["net", "infiniband", "infiniband_verbs"]
SKIPPED = re.compile(r"(hw_)?counters|cm_[rt]x_.*|statistics|queues|power|subsystem")
BUS_ATTRIBUTES = [
    "class", "device", "driver", "modalias", "numa_node", "subsystem", "subsystem_device", "subsystem_vendor",
    "uevent", "vendor", "sriov_drivers_autoprobe", "sriov_numvfs", "sriov_totalvfs",
]
MODULES = re.compile(
    r"/infiniband/|/(rpcrdma|nvmet?-rdma|8021q|bonding|dummy|igb|igbvf|macvlan|mlx[45]_(core|en)|veth|virtio_net"
    r"|act_gact|cls_flower|sch_ingress)\.ko"
)
UNUSED_GID = b":".join([b"0000"] * 8) + b"\n"

output = Path(sys.argv[1])


def destination(path: Path) -> Path:
    copied = output / path.relative_to("/")
    copied.parent.mkdir(parents=True, exist_ok=True)
    return copied


def copy(path: Path) -> None:
    if path.is_symlink():
        if not destination(path).is_symlink():
            destination(path).symlink_to(path.readlink())
    elif path.is_dir():
        for child in path.iterdir():
            if not SKIPPED.fullmatch(child.name):
                copy(child)
    else:
        try:
            content = path.read_bytes()
        except OSError:
            # Such as the speed of a link that is down, or an attribute that this device lacks.
            return
        if content != UNUSED_GID:
            destination(path).write_bytes(content)


def copy_bus_device(device: Path) -> None:
    for name in BUS_ATTRIBUTES:
        copy(device / name)
    # Git keeps no empty folder, so these links also keep `driver` and `subsystem` from dangling.
    driver = (device / "driver").resolve()
    copy(driver / device.name)
    if (driver / "module/initstate").exists():
        copy(driver / "module")
    copy((device / "subsystem").resolve() / "devices" / device.name)


def copy_class_member(link: Path) -> None:
    copy(link)
    if link.is_symlink():
        copy(link.resolve())
        copy(link.resolve() / "subsystem")
        for parent in link.resolve().parents:
            if (parent / "driver").exists():
                copy_bus_device(parent)


def copy_module_index(folder: Path) -> Iterator[str]:
    """Yields the names of the modules that it keeps."""
    lines = (folder / "modules.dep").read_text().splitlines(keepends=True)
    needed = {file for line in lines if MODULES.search(line.split(":")[0]) for file in line.replace(":", "").split()}
    destination(folder / "modules.dep").write_text("".join(line for line in lines if line.split(":")[0] in needed))
    built_in = (folder / "modules.builtin").read_text().splitlines(keepends=True)
    destination(folder / "modules.builtin").write_text("".join(line for line in built_in if "/net/" in line))
    for file in needed:
        yield Path(file).name.split(".")[0].replace("-", "_")


def main() -> None:
    for name in CLASSES:
        for link in Path("/sys/class", name).glob("*"):
            copy_class_member(link)
    for module in copy_module_index(Path("/lib/modules", os.uname().release)):
        for name in ["initstate", "refcnt", "holders", "parameters"]:
            copy(Path("/sys/module", module, name))
    for file in map(Path, ["/proc/sys/kernel/hostname", "/proc/sys/kernel/osrelease", "/etc/os-release"]):
        destination(file).write_bytes(file.read_bytes())


main()
