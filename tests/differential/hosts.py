"""Random hosts: stacked links with addresses, routes, filters and software devices."""

import contextlib
import os
import time

from commands import batch, queries, run, write

GROUP = 77  # Of the links made here.
MULTIPATH = ["172.31.0.0/16", "fd31::/32"]


class Host:
    """A random host, as the lines that make it."""

    def __init__(self, rng):
        self.rng = rng
        self.kinds: dict[str, str] = {}
        self.mtus, self.parents, self.devices = {}, {}, {}
        self.script: dict[str, list[str]] = {"ip": [], "rdma": [], "tc": []}
        self.sysctls: dict[str, int] = {}
        self.with_ipv6: list[int] = []
        # The simulated adapter's driver, if the host has it, and the shell lines that load it and set it up.
        self.driver = ""
        self.adapter_script: list[str] = []
        self.add_links()
        for index, name in enumerate(self.kinds):
            if rng.random() < 0.75:
                self.ip(f"link set {name} up")
            self.add_ipv4(name, index)
            self.add_ipv6(name, index)
            self.add_filters(name)
        self.add_multipath_routes()
        self.add_devices()

    def ip(self, line):
        self.script["ip"].append(line)

    def sometimes(self, *chances_and_lines):
        for chance, line in chances_and_lines:
            if self.rng.random() < chance:
                self.ip(line)

    def link(self, name, kind, options="", parent=None):
        self.kinds[name], self.parents[name] = kind, parent
        self.mtus[name] = min(self.rng.choice([1500, 1500, 1500, 4200, 9000]), self.mtus.get(parent, 9000))
        below = f"link {parent} " if parent else ""
        self.ip(f"link add {below}name {name} group {GROUP} mtu {self.mtus[name]} type {kind} {options}".strip())

    def add_links(self):
        rng, bases = self.rng, []
        for index in range(rng.randint(1, 3)):
            kind = rng.choice(["dummy", "dummy", "veth", "veth", "bond", "bridge"])
            name = f"{kind}{index}"
            self.link(name, kind, {"veth": f"peer name peer{index}", "bond": "mode active-backup"}.get(kind, ""))
            bases.append(name)
            if kind == "veth":
                self.ip(f"link set peer{index} mtu {self.mtus[name]} up")
            for member in range(rng.randint(1, 2) if kind in ("bond", "bridge") else 0):
                self.link(f"member{index}{member}", "dummy")
                self.ip(f"link set member{index}{member} master {name}")
        for index in range(rng.randint(0, 3)):
            kind, parent = rng.choice(["vlan", "vlan", "vlan", "macvlan", "macvlan", "ipvlan"]), rng.choice(bases)
            name = f"{parent}.{index + 1}" if kind == "vlan" else f"{kind}{index}"
            self.link(name, kind, f"id {index + 1}" if kind == "vlan" else "", parent)
            if kind == "vlan":
                bases.append(name)

    def add_ipv4(self, name, index):
        rng = self.rng
        if rng.random() >= 0.7:
            self.ip(f"route add 172.19.{index}.0/24 dev {name}")
            return
        extra = rng.choice(["", "", "broadcast +", f"label {name}:a", "valid_lft 9000 preferred_lft 9000"])
        self.ip(f"address add 10.{index}.0.1/24 dev {name} {extra}".strip())
        self.sometimes(
            (0.2, f"address add 10.{index}.0.2/24 dev {name}"),
            (0.1, f"address add 10.{index}.8.1 peer 10.{index}.8.2/32 dev {name}"),
            (0.4, f"route add 172.16.{index}.0/24 via 10.{index}.0.254 dev {name} metric {rng.randint(0, 9)}"),
            (0.2, f"route add 172.17.{index}.0/24 dev {name} table 100 mtu 1400 src 10.{index}.0.1"),
            (0.1, f"route add 172.18.{index}.0/24 via 198.51.100.1 dev {name} onlink proto static"),
            (0.05, f"neighbour add 10.{index}.0.9 lladdr 02:00:00:00:00:09 dev {name} nud permanent"),
        )
        subnet = f"10.{index}.0.0/24 dev {name} scope link src 10.{index}.0.1"
        self.sometimes(
            (0.05, f"route change {subnet} proto {rng.choice(['kernel', 'static'])} mtu 1300"),
            (0.05, f"route add {subnet} proto kernel table 101"),
            (0.05, f"route add 172.21.{index}.0/24 via 10.{index}.0.254 dev {name} proto kernel"),
            (0.03, f"route delete {subnet}"),
        )
        # A nexthop object needs a carrier, which only a dummy has at once.
        if self.kinds[name] == "dummy" and rng.random() < 0.1:
            self.ip(f"nexthop add id {index + 1} via 10.{index}.0.254 dev {name}")
            self.sometimes((0.7, f"route add 172.20.{index}.0/24 nhid {index + 1}"))

    def add_ipv6(self, name, index):
        if self.rng.random() >= 0.4:
            return
        self.with_ipv6.append(index)
        extras = ["", "", "", "nodad", "noprefixroute", "metric 77", "preferred_lft 0", f"peer fd01:{index}::2/64"]
        self.ip(f"address add fd00:{index}::1/64 dev {name} {self.rng.choice(extras)}".strip())
        self.sometimes(
            (0.15, f"address add fd00:{index}::7/64 dev {name} valid_lft 9000 preferred_lft 9000"),
            (0.15, f"address add fe80::5/64 dev {name}"),
            (0.4, f"route add fd10:{index + 1}::/48 via fd00:{index}::fe dev {name}"),
            (0.05, f"route add fd11:{index + 1}::/48 via fd00:{index}::fe dev {name} proto kernel"),
            (0.05, f"neighbour add fd00:{index}::9 lladdr 02:00:00:00:00:09 dev {name} nud permanent"),
        )

    def add_filters(self, name):
        if self.rng.random() < 0.25:
            self.script["tc"].append(f"qdisc add dev {name} {self.rng.choice(['clsact', 'clsact', 'ingress'])}")
            for priority in self.rng.sample([3, 20, 30], self.rng.randint(0, 2)):
                match = f"protocol ip flower ip_proto tcp dst_port {priority}"
                self.script["tc"].append(f"filter add dev {name} ingress pref {priority} {match} action drop")

    def add_multipath_routes(self):
        ipv4 = [f"10.{index}.0.254" for index in range(len(self.kinds))]
        ipv6 = [f"fd00:{index}::fe" for index in self.with_ipv6]
        for destination, gateways in zip(MULTIPATH, [ipv4, ipv6], strict=True):
            if len(gateways) > 1 and self.rng.random() < 0.3:
                first, second = self.rng.sample(gateways, 2)
                weight = self.rng.choice([1, 3])
                self.ip(f"route add {destination} nexthop via {first} weight {weight} nexthop via {second}")

    def add_devices(self):
        rng = self.rng
        carriers = [name for name, kind in self.kinds.items() if kind != "vlan"]
        for index, name in enumerate(rng.sample(carriers, min(len(carriers), rng.choice([0, 0, 1, 2])))):
            self.devices[f"soft{index}"] = name
            self.script["rdma"].append(f"link add soft{index} type {rng.choice(['rxe', 'rxe', 'siw'])} netdev {name}")

    def build(self):
        """The kernel refuses some lines, such as a route through a link that is down.

        The host then lacks that.
        """
        if self.driver:
            run("sh", stdin=batch(self.adapter_script))
            assert os.path.exists("/sys/class/net/eth3"), "the simulated adapter did not load"
        run("ip", "-force", "-b", "-", stdin=batch(self.script["ip"]))
        # Under an ipvlan the kernel turns a bond's LRO off, but only at the next change of any feature.
        for name, parent in self.parents.items():
            if self.driver and self.kinds[name] == "ipvlan" and self.kinds[parent] == "bond":
                run("ethtool", "-K", parent, "lro", "off")
        # A link's first carrier overwrites its IPv6 MTU.
        if any(name.endswith("/mtu") for name in self.sysctls):
            await_carriers()
        for name, value in self.sysctls.items():
            with contextlib.suppress(OSError):
                write("/proc/sys/" + name, value)
        for tool, lines in self.script.items():
            if tool != "ip" and lines:
                run(tool, "-force", "-b", "-", stdin=batch(lines))
        self.kinds = {name: kind for name, kind in self.kinds.items() if os.path.exists(f"/sys/class/net/{name}")}

    def lines(self):
        first, *rest = ([f"{tool} {line}" for line in lines] for tool, lines in self.script.items())
        sysctls = [f"sysctl {name}={value}" for name, value in self.sysctls.items()]
        return self.adapter_script + first + sysctls + sum(rest, [])


def without_carrier():
    """The links that are up and have none."""
    return [link for link in queries("ip", ["link"])[0] if "NO-CARRIER" in link["flags"]]


def await_carriers():
    """Waits until the kernel has acted on the carriers that came: a second for each layer."""
    deadline = time.monotonic() + 5
    while any("LOWER_UP" in link["flags"] for link in without_carrier()) and time.monotonic() < deadline:
        time.sleep(0.1)


def remove_all():
    for name in os.listdir("/sys/class/infiniband"):
        run("rdma", "link", "delete", name)
    lines = [f"link delete group {GROUP}", *(f"route delete {destination}" for destination in MULTIPATH)]
    run("ip", "-force", "-b", "-", stdin=batch(lines))
