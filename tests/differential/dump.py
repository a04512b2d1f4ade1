"""The full dump that the kernel tests compare: the witness, and what the random configs never touch.

For each line on stdin it prints one line of JSON, as Python takes seconds to start under emulation.
"""

import glob
import json
import os
import re
import stat
import sys
import zlib

import sysctls
import witness
from commands import read, run

# The kernel tests put overlays on these folders, so the upper layers list every file that was touched.
OVERLAID, LAYERS, IMAGE = ["/etc", "/opt", "/usr"], "/guest/overlays", "/guest/image"
MS_BIND = 4096
LARGEST_HASHED = 1 << 20


def other_sysctl_facts():
    neighbours = [path.removeprefix("/proc/sys/") for path in glob.glob("/proc/sys/net/ipv[46]/neigh/*")]
    for folder in ["net/core", "net/ipv4", "net/ipv6", *neighbours]:
        # The kernel draws this key when a driver first asks for it.
        yield ("sysctl", folder), witness.without(sysctls.in_folder(folder), "netdev_rss_key")


def ethtool_facts():
    for kind, option in [("coalescing", "-c"), ("ring sizes", "-g")]:
        process = run("ethtool", option, "*")
        assert process.returncode == 0, process.stderr
        parts = re.split(r"\w+ parameters for (\S+):\n", process.stdout)
        for name, report in zip(parts[1::2], parts[2::2]):
            yield (kind, name), [" ".join(line.split()) for line in report.splitlines() if line and "n/a" not in line]


def module_facts():
    with open("/proc/modules") as modules:
        for name in [line.split()[0] for line in modules]:
            paths = glob.glob(f"/sys/module/{name}/parameters/*")
            yield ("module", name), {os.path.basename(path): read(path) for path in paths}


def file_fields(path):
    if not os.path.lexists(path):
        return None
    status = os.lstat(path)
    fields = {"mode": stat.filemode(status.st_mode), "owner": f"{status.st_uid}:{status.st_gid}"}
    if stat.S_ISLNK(status.st_mode):
        fields["target"] = os.readlink(path)
    elif stat.S_ISREG(status.st_mode):
        fields["size"] = status.st_size
        if status.st_size <= LARGEST_HASHED:
            with open(path, "rb") as file:
                fields["checksum"] = zlib.crc32(file.read())
    return fields


def file_facts():
    """Each file and folder that is not as in the guest's image."""
    os.makedirs(IMAGE, exist_ok=True)
    with witness.mounted("/", IMAGE, "none", MS_BIND):
        for top in OVERLAID:
            upper = f"{LAYERS}{top}/upper"
            for folder, folders, files in os.walk(upper):
                for name in folders + files:
                    path = f"{top}{folder.removeprefix(upper)}/{name}"
                    if (fields := file_fields(path)) != file_fields(IMAGE + path):
                        yield ("file", path), fields or "deleted"


def ownership_facts():
    if os.path.exists(path := "/var/lib/rdmactl/ownership.json"):
        with open(path) as file:
            for record in json.load(file)["records"]:
                kind, _, name = record["resource"].partition("/")
                # The record of a file that someone deleted claims nothing, and any apply may drop it.
                if kind != "file" or os.path.lexists(name):
                    yield ("owned", record["resource"]), record["owner"]


READERS = [
    *witness.READERS,
    other_sysctl_facts,
    ethtool_facts,
    module_facts,
    file_facts,
    ownership_facts,
]

if __name__ == "__main__":
    for _ in sys.stdin:
        facts = witness.witness(READERS)
        print(json.dumps({witness.name_of(key): value for key, value in facts.items()}), flush=True)
