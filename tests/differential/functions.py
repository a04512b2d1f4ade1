"""Virtual functions, the eswitch and devlink parameters, on some of the hosts that have the simulated adapter."""

from random import Random
from typing import Any

from hosts import Host
from setting import Setting, entries, entry_at
from tuning import Config, Rows

PORT = "0000:02:00.0"
# Each field of a VF: its values, and its name in the output of ip.
VF_FIELDS: dict[str, tuple[list[Any], str]] = {
    "trust": ([True, False], "trust"),
    "spoof-check": ([True, False], "spoofchk"),
    "link-state": (["auto", "enable", "disable"], "link_state"),
    "mac": (["02:00:00:00:01:00", "02:00:00:00:01:07"], "address"),
}


class VirtualFunctions(Setting):
    def furnish(self, rng: Random, host: Host) -> None:
        if host.driver and rng.random() < 0.2:
            host.adapter_script.append(f"echo 2 >/sys/bus/pci/devices/{PORT}/sriov_numvfs")
            lines = ["ip link set eth3 vf 1 spoofchk on vlan 7", "ip link set eth5 mtu 1400 up"]
            lines.append("ip address add 10.98.0.1/24 dev eth5")
            host.adapter_script += [line for line in lines if rng.random() < 0.6]

    def declare(self, rng: Random, host: Host, config: Config) -> None:
        if host.driver and rng.random() < 0.25:
            sriov = entry_at(config, "interfaces", "eth3", "sriov")
            sriov["vfs"] = rng.choice([0, 1, 2, 2])
            chosen = {key: rng.choice(values) for key, (values, _) in VF_FIELDS.items() if rng.random() < 0.4}
            if sriov["vfs"] and chosen:
                sriov["functions"] = {0: chosen}

    def compare(self, config: Config, facts: Any) -> Rows:
        if sriov := config.get("interfaces", {}).get("eth3", {}).get("sriov"):
            yield "the number of VFs", str(sriov["vfs"]), facts["vfs", PORT]
            for number, fields in entries(sriov, "functions"):
                for key, wanted in fields.items():
                    yield f"{key} of VF {number}", wanted, facts["vf", "eth3", str(number)][VF_FIELDS[key][1]]


class Devlink(Setting):
    def declare(self, rng: Random, host: Host, config: Config) -> None:
        if host.driver in ("mlx5", "ofed") and rng.random() < 0.15:
            entry_at(config, "adapters", PORT)["devlink"] = {"io_eq_size": rng.choice([128, 512])}
        if host.driver and rng.random() < 0.1:
            entry_at(config, "adapters", PORT)["eswitch"] = rng.choice(["switchdev", "switchdev", "legacy"])

    def compare(self, config: Config, facts: Any) -> Rows:
        for _, entry in entries(config, "adapters"):
            if "devlink" in entry:
                yield "the live io_eq_size", str(entry["devlink"]["io_eq_size"]), facts["live parameter", PORT]
            if "eswitch" in entry:
                yield "switchdev mode", entry["eswitch"] == "switchdev", "mode switchdev" in facts["eswitch",]


FUNCTIONS = [VirtualFunctions(), Devlink()]
