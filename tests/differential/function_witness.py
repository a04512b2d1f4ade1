"""What ip, rdma, devlink and sysfs report of PCI functions, and of the namespaces that hold their devices."""

import glob
import json
import os
from collections.abc import Iterator
from typing import Any

from commands import read, run
from tuning_witness import has_adapter

Fact = tuple[tuple[str, ...], Any]


def reported(*command: str) -> Any:
    return json.loads(run(*command).stdout or "[]")


def vf_facts() -> Iterator[Fact]:
    for path in glob.glob("/sys/bus/pci/devices/*/sriov_numvfs"):
        yield ("vfs", path.split("/")[-2]), read(path)
    functions = [os.path.dirname(path) for path in glob.glob("/sys/bus/pci/devices/*/physfn")]
    for folder in functions:
        guids = [read(path) for path in glob.glob(f"{folder}/infiniband/*/node_guid")]
        yield ("vf", os.path.basename(folder)), {"is_bound": os.path.exists(f"{folder}/driver"), "guids": guids}
    for link in reported("ip", "-json", "link") if functions else []:
        for vf in link.get("vfinfo_list", []):
            yield ("vf", link["ifname"], str(vf["vf"])), vf


def adapter_facts() -> Iterator[Fact]:
    if not has_adapter():
        return
    for name, parameters in reported("devlink", "-j", "dev", "param")["param"].items():
        yield ("devlink", name), {parameter["name"]: parameter["values"] for parameter in parameters}
    for path in glob.glob("/sys/bus/pci/devices/*/simulation/io_eq_size"):
        yield ("live parameter", path.split("/")[-3]), read(path)
    yield ("eswitch",), run("devlink", "dev", "eswitch", "show", "pci/0000:02:00.0").stdout


def namespace_facts() -> Iterator[Fact]:
    for namespace in os.listdir("/run/netns") if has_adapter() and os.path.isdir("/run/netns") else []:
        for link in reported("ip", "-netns", namespace, "-json", "address"):
            addresses = [own["local"] for own in link["addr_info"] if own["scope"] == "global"]
            fields = {"mtu": link["mtu"], "up": "UP" in link["flags"], "addresses": addresses}
            yield ("namespace", namespace, link["ifname"]), fields
        devices = reported("ip", "netns", "exec", namespace, "rdma", "-j", "dev")
        yield ("namespace", namespace), sorted(device["ifname"] for device in devices)


def function_facts() -> Iterator[Fact]:
    yield from vf_facts()
    yield from adapter_facts()
    yield from namespace_facts()
