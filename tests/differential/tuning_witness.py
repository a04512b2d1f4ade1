"""What ethtool, dcb and the drivers' files report of the interfaces' tuning.

These tools are slow under emulation, so they are asked only while the simulated adapter is loaded.
"""

import glob
import os
import re
from collections.abc import Iterator

from commands import read, run

PORTS = ["eth3", "eth4"]
REPORTS = {"features": "-k", "rings": "-g", "channels": "-l", "pause": "-a", "private-flags": "--show-priv-flags"}

# Debian 11 has Python 3.9.
Fact = tuple[tuple[str, str], dict[str, "str | None"]]


def has_adapter() -> bool:
    return os.path.exists("/sys/module/simulated_adapter")


def ethtool_facts() -> Iterator[Fact]:
    for kind, option in REPORTS.items():
        parts = re.split(r"^\w[\w ]* for (\S+):$", run("ethtool", option, "*").stdout, flags=re.MULTILINE)
        assert len(parts) > 1, f"ethtool {option} shows no interface"
        for name, report in zip(parts[1::2], parts[2::2]):
            # The present values follow the greatest ones, under the same names.
            yield (kind, name), dict(re.findall(r"^\s*(\S[^:\n]*?) *:[ \t]+(\S+)", report, re.MULTILINE))


def dcb_facts() -> Iterator[Fact]:
    for name in PORTS:
        questions = "".join(f"{part} show dev {name}\n" for part in ["pfc", "ets", "app", "dcbx"])
        lines = run("dcb", "-N", "-f", "-b", "-", stdin=questions).stdout.splitlines()
        pairs = (line.strip().partition(" ") for line in lines)
        yield ("dcb", name), {first: rest for first, _, rest in pairs}


def driver_facts() -> Iterator[Fact]:
    for name in PORTS:
        function = os.path.basename(os.path.realpath(f"/sys/class/net/{name}/device"))
        places = {
            "ecn": [f"/sys/class/net/{name}/ecn/*/enable/*", f"/sys/class/net/{name}/ecn/roce_np/cnp*"],
            "cc_params": [f"/sys/kernel/debug/mlx5/{function}/cc_params/np_cnp*"],
            "traffic-class": [f"/sys/class/net/{name}/device/infiniband/*/tc/1/traffic_class"],
        }
        for kind, patterns in places.items():
            paths = [path for pattern in patterns for path in glob.glob(pattern)]
            yield (kind, name), {re.sub(r".*/(ecn|cc_params|tc/1)/", "", path): read(path) for path in paths}


def tuning_facts() -> Iterator[Fact]:
    if has_adapter():
        yield from ethtool_facts()
        yield from dcb_facts()
        yield from driver_facts()
