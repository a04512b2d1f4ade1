"""What random configs declare, and how the witness shows that it holds.

To add a setting, write a subclass of Setting and put it in SETTINGS. If the witness does not see its value yet,
add a reader to witness.READERS. Each setting draws from a generator of its own, so a new one leaves the rest of
every seed as it was.
"""

import ipaddress
import json
import os
import random
import re

from commands import read, run, write
from functions import FUNCTIONS
from rails import RAILS
from setting import Setting, entries, entry_at, sysctl
from tuning import TUNING
from witness import MEMLOCK_FILES


class Mtu(Setting):
    def declare(self, rng, host, config):
        for name in host.kinds:
            if rng.random() < 0.28:
                parent = host.parents[name]
                most = config.get("interfaces", {}).get(parent, {}).get("mtu", host.mtus.get(parent, 9000))
                mtu = rng.choice([1200, 1280, 1400, 1500, 2200, 4096, 4200, 4200, 9000, 9000])
                entry_at(config, "interfaces", name)["mtu"] = min(most, mtu)

    def compare(self, config, facts):
        for name, entry in entries(config, "interfaces"):
            if "mtu" in entry:
                yield f"the MTU of {name}", entry["mtu"], facts["link", name]["mtu"]


class State(Setting):
    def declare(self, rng, host, config):
        for name in host.kinds:
            if rng.random() < 0.25:
                entry_at(config, "interfaces", name)["state"] = rng.choice(["up", "up", "down"])

    def compare(self, config, facts):
        for name, entry in entries(config, "interfaces"):
            if entry.get("state") in ("up", "down"):
                yield f"the state of {name}", entry["state"], "up" if facts["link", name]["up"] else "down"


class Addresses(Setting):
    def declare(self, rng, host, config):
        for name in host.kinds:
            if rng.random() < 0.2:
                entry, index = entry_at(config, "interfaces", name), list(host.mtus).index(name)
                pool = [f"10.{index}.0.1/24", f"10.{index}.0.3/24", f"10.{index}.0.1/16", f"10.{index}.5.1/24"]
                if entry.get("mtu", 1500) >= 1280:
                    pool += [f"fd00:{index}::1/64", f"fd00:{index}:5::1/64"]
                chosen = rng.sample(pool, rng.randint(1, 2))
                entry["addresses"] = [str(ipaddress.ip_interface(address)) for address in chosen]

    def compare(self, config, facts):
        for name, entry in entries(config, "interfaces"):
            for address in entry.get("addresses", []):
                found = facts.get(("address", name, address))
                yield f"{address} on {name}", "permanent", found and ("a lease" if found["expires"] else "permanent")


class HostSysctls(Setting):
    CHOICES = {
        "net/ipv4/ip_forward": [0, 1],
        "net/ipv4/conf/all/arp_announce": [0, 2],
        "net/ipv4/conf/default/arp_ignore": [0, 1],
        "net/ipv6/conf/all/forwarding": [0, 1],
        "net/ipv4/neigh/default/gc_thresh3": [2048, 8192],
    }

    def __init__(self):
        self.at_boot = {name: read("/proc/sys/" + name) for name in self.CHOICES}

    def some(self, rng, chance):
        return {name: rng.choice(values) for name, values in self.CHOICES.items() if rng.random() < chance}

    def furnish(self, rng, host):
        host.sysctls.update(self.some(rng, 0.15))

    def declare(self, rng, host, config):
        if values := self.some(rng, 0.12):
            entry_at(config, "system")["sysctl"] = values

    def compare(self, config, facts):
        for path, value in entries(config.get("system", {}), "sysctl"):
            yield path, str(value), sysctl(facts, path)

    def reset(self):
        for name, value in self.at_boot.items():
            write("/proc/sys/" + name, value)


class LinkSysctls(Setting):
    CHOICES = {
        "ipv4": {"arp_ignore": [0, 1, 2], "rp_filter": [0, 1, 2], "accept_local": [0, 1], "forwarding": [0, 1]},
        "ipv6": {
            "hop_limit": [32, 64],
            "keep_addr_on_down": [0, 1],
            "forwarding": [0, 1],
            "disable_ipv6": [0, 0, 1],
            "mtu": [1280, 1300, 1400, 1500],
        },
    }

    def some(self, rng, host, chance):
        for name in host.kinds:
            for family, choices in self.CHOICES.items():
                if rng.random() < chance:
                    key = rng.choice(list(choices))
                    yield name, family, key, rng.choice(choices[key])

    def furnish(self, rng, host):
        for name, family, key, value in self.some(rng, host, 0.2):
            host.sysctls[f"net/{family}/conf/{name}/{key}"] = value

    def declare(self, rng, host, config):
        for name, family, key, value in self.some(rng, host, 0.12):
            entry_at(config, "interfaces", name, "sysctl", family)[key] = value

    def compare(self, config, facts):
        for name, entry in entries(config, "interfaces"):
            for family, values in entries(entry, "sysctl"):
                for key, value in values.items():
                    path = f"net/{family}/conf/{name}/{key}"
                    yield path, str(value), sysctl(facts, path)


class LinkLocal(Setting):
    """Links whose link-local address is not the one that the kernel would derive now."""

    def furnish(self, rng, host):
        for index, (name, kind) in enumerate(host.kinds.items()):
            choice = rng.random()
            if choice < 0.1 and kind in ("dummy", "veth", "bridge", "macvlan") and not name.startswith("member"):
                host.ip(f"link set {name} address 02:00:00:00:01:{index:02x}")
            elif choice < 0.15:
                host.ip(f"address flush dev {name} to fe80::/64")
            elif choice < 0.2:
                host.ip(f"link set {name} addrgenmode none")

    def declare(self, rng, host, config):
        for name in host.kinds:
            if rng.random() < 0.04:
                entry_at(config, "interfaces", name, "sysctl", "ipv6")["addr_gen_mode"] = rng.choice([0, 1])

    def compare(self, config, facts):
        """LinkSysctls compares the mode, as it does any sysctl."""
        return []


class Devices(Setting):
    def declare(self, rng, host, config):
        free = [name for name, kind in host.kinds.items() if kind != "vlan" and name not in host.devices.values()]
        rng.shuffle(free)
        for name in [*host.devices, "new0", "new1"]:
            choice = rng.random()
            if choice < 0.15:
                entry_at(config, "devices", name)["state"] = "absent"
            elif choice < 0.5 and free:
                netdev = host.devices[name] if name in host.devices and rng.random() < 0.5 else free.pop()
                entry_at(config, "devices", name).update(type=rng.choice(["rxe", "rxe", "rxe", "siw"]), netdev=netdev)

    def compare(self, config, facts):
        for name, entry in entries(config, "devices"):
            wanted = {"type": entry["type"], "netdev": entry["netdev"]} if "type" in entry else None
            if wanted or "state" in entry:
                yield f"device {name}", wanted, facts.get(("device", name))


class RdmaMtu(Setting):
    def declare(self, rng, host, config):
        for _, entry in entries(config, "devices"):
            if entry.get("type") == "rxe" and rng.random() < 0.5:
                if "mtu" not in config.get("interfaces", {}).get(entry["netdev"], {}):
                    entry["mtu"] = rng.choice([1024, 2048, 4096])

    def compare(self, config, facts):
        for name, entry in entries(config, "devices"):
            if "mtu" in entry:
                active = re.search(r"active_mtu:\s*(\d+)", run("ibv_devinfo", "-d", name).stdout)
                yield f"the least RDMA MTU of {name}", entry["mtu"], active and min(int(active[1]), entry["mtu"])


class Tos(Setting):
    def declare(self, rng, host, config):
        for _, entry in entries(config, "devices"):
            if entry.get("type") == "rxe" and rng.random() < 0.3:
                entry["roce"] = {"tos": rng.choice([96, 106])}

    def compare(self, config, facts):
        for name, entry in entries(config, "devices"):
            if "roce" in entry:
                yield f"the ToS of {name}", str(entry["roce"]["tos"]), facts.get(("tos", name))


class Flows(Setting):
    HOOKS = {"rx": "ingress", "tx": "egress"}

    def declare(self, rng, host, config):
        for direction in self.HOOKS:
            if rng.random() < 0.3:
                interface = rng.choice(list(host.kinds)[:2])
                flow = entry_at(config, "flows", f"guard-{direction}")
                flow.update(interface=interface, direction=direction, matchers=dict(self.matchers(rng)))

    def matchers(self, rng):
        tables = [0, 5] if rng.random() < 0.4 else [0]
        for table in tables:
            for priority in rng.sample([1, 2, 4, 5], rng.randint(1, 2)):
                verdicts = [{"action": "pass"}, {"action": "drop"}] + [{"goto": 5}] * (table < tables[-1])
                udp = {"ip-version": 4, "protocol": "udp"}
                rules = [
                    {"match": {**udp, "dst-port": priority * 10 + port}, **rng.choice(verdicts)}
                    for port in rng.sample(range(4), rng.randint(1, 3))
                ]
                yield f"m{table}-{priority}", {"table": table, "priority": priority, "rules": rules}

    def compare(self, config, facts):
        for _, flow in entries(config, "flows"):
            hook = self.HOOKS[flow["direction"]]
            for matcher in flow["matchers"].values():
                place = ("rule", flow["interface"], hook, matcher["table"], matcher["priority"])
                declared = {(rule["match"]["dst-port"], rule.get("action", "goto")) for rule in matcher["rules"]}
                found = {
                    (json.loads(key[5]).get("dst_port"), value["actions"][0]["control_action"]["type"])
                    for key, value in facts.items()
                    if key[:5] == place
                }
                yield str(place), declared, found


class Memlock(Setting):
    def declare(self, rng, host, config):
        if rng.random() < 0.15:
            entry_at(config, "system")["memlock"] = rng.choice(["unlimited", "64GiB"])

    def compare(self, config, facts):
        if "memlock" in config.get("system", {}):
            yield "the memlock files", MEMLOCK_FILES, [path for path in MEMLOCK_FILES if ("file", path) in facts]

    def reset(self):
        for path in filter(os.path.exists, MEMLOCK_FILES):
            os.remove(path)


SETTINGS = [
    Mtu(),
    State(),
    Addresses(),
    HostSysctls(),
    LinkSysctls(),
    LinkLocal(),
    Devices(),
    RdmaMtu(),
    Tos(),
    Flows(),
    Memlock(),
    *RAILS,
    *TUNING,
    *FUNCTIONS,
]


def with_generators(seed):
    return [(setting, random.Random(f"{seed} {type(setting).__name__}")) for setting in SETTINGS]


def furnish(seed, host):
    for setting, rng in with_generators(f"{seed} host"):
        setting.furnish(rng, host)


def random_config(seed, host, keep_links=False):
    config = {"owner": "differential"}
    for setting, rng in with_generators(seed):
        if setting.keeps_links or not keep_links:
            setting.declare(rng, host, config)
    return config


def mismatches(config, facts):
    """What the config declares and the witness does not see."""
    compared = (row for setting in SETTINGS for row in setting.compare(config, facts))
    return [f"{name}: {wanted} -> {found}" for name, wanted, found in compared if wanted != found]
