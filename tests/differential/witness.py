"""The host's configuration as ip, rdma, tc and /proc/sys report it.

A fact is a key, whose first part names its kind, and a value. Indices, counters, random MAC addresses, the
carrier and the countdown of lifetimes are not configuration, and are left out.
"""

import contextlib
import ctypes
import json
import os
import re
import socket

import sysctls
from commands import queries, read
from function_witness import function_facts
from tuning_witness import tuning_facts

CONFIGFS = "/sys/kernel/config"
MEMLOCK_FILES = ["/etc/security/limits.d/90-rdmactl.conf", "/etc/systemd/system.conf.d/90-rdmactl.conf"]
NCCL_FILE = "/etc/nccl.conf"
OWN_COOKIE = b"rdmactl:".hex()
FOREVER = 0xFFFFFFFF
# QEMU's, the simulated adapter's, and those that tests choose. Any other is random.
CHOSEN_MACS = ("52:54:00:", "0c:42:a1:", "02:00:00:")
NET_ADDR_STOLEN = "2"
CARRIER_FLAGS = {"UP", "NO-CARRIER", "LOWER_UP", "M-DOWN", "DORMANT"}
LINK_STATE = "ifindex link_index link_netnsid operstate qdisc promiscuity allmulti vfinfo_list".split()
KERNELS_LINK_LOCAL = re.compile(r"fe80::.*ff:fe.*|fe80::.*:.*:.*")

libc = ctypes.CDLL(None, use_errno=True)


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


@contextlib.contextmanager
def mounted(source, folder, kind, flags=0):
    """Leaves the mounts as it found them, as rdmactl acts differently where configfs is mounted."""
    if os.path.ismount(folder):
        yield
        return
    if libc.mount(source.encode(), folder.encode(), kind.encode(), ctypes.c_ulong(flags), None):
        raise OSError(ctypes.get_errno(), f"cannot mount {folder}")
    try:
        yield
    finally:
        libc.umount(folder.encode())


def under_vlans(link, by_name):
    while link.get("linkinfo", {}).get("info_kind") == "vlan" and link.get("link") in by_name:
        link = by_name[link["link"]]
    return link


def link_fields(link, by_name):
    fields = without(link, "ifname", "addr_info", "linkinfo", "address", "inet6_addr_gen_mode", *LINK_STATE)
    fields["up"] = "UP" in link["flags"]
    fields["flags"] = [flag for flag in link["flags"] if flag not in CARRIER_FLAGS]
    if link.get("address", "").startswith(CHOSEN_MACS):
        fields["address"] = link["address"]
    info = link.get("linkinfo", {})
    fields["kind"], data = info.get("info_kind"), info.get("info_data", {})
    if fields["kind"] == "vlan":
        # The address under it may be a random one.
        follows = read(f"/sys/class/net/{link['ifname']}/addr_assign_type") == NET_ADDR_STOLEN
        is_current = follows and link["address"] == under_vlans(link, by_name).get("address")
        fields["address"] = "its parent's" if is_current else link["address"]
    # The rest of what these two report is timers and elections.
    fields["options"] = data.get("mode") if fields["kind"] in ("bond", "bridge") else data
    return fields


def derived_link_local(link):
    """The address that a link with no carrier gets along with it, as a list of one or none."""
    name, octets = link["ifname"], bytes.fromhex(link.get("address", "").replace(":", ""))
    modes = [read(f"/proc/sys/net/ipv6/conf/{name}/{key}") for key in ("disable_ipv6", "addr_gen_mode")]
    if modes != ["0", "0"] or link.get("linkinfo", {}).get("info_slave_kind") == "bond":
        return []
    if link["link_type"] == "infiniband":
        identifier = bytes([octets[12] | 2]) + octets[13:]
    elif dev_id := int(read(f"/sys/class/net/{name}/dev_id"), 16):
        identifier = octets[:3] + dev_id.to_bytes(2, "big") + octets[3:]
    else:
        identifier = bytes([octets[0] ^ 2]) + octets[1:3] + b"\xff\xfe" + octets[3:]
    return [socket.inet_ntop(socket.AF_INET6, bytes.fromhex("fe80000000000000") + identifier)]


def link_local(link, has_started):
    """The kernel's own addresses, as they are whenever the link has a carrier."""
    found = sorted(own["local"] for own in link["addr_info"] if KERNELS_LINK_LOCAL.fullmatch(own["local"]))
    if not found and "UP" in link["flags"] and not has_started:
        found = derived_link_local(link)
    # A driver may draw a new MAC address whenever it makes its interface.
    is_random = "info_kind" not in link.get("linkinfo", {}) and not link.get("address", "").startswith(CHOSEN_MACS)
    return len(found) if is_random else found


def address_fields(address):
    fields = without(address, "local", "prefixlen", "valid_life_time", "preferred_life_time", "tentative")
    fields["expires"] = address["valid_life_time"] != FOREVER
    fields["deprecates"] = address["preferred_life_time"] != FOREVER
    return fields


def route_fields(route):
    def hop(fields):
        return {**fields, "flags": [flag for flag in fields["flags"] if flag != "linkdown"]}

    fields = without(hop(route), "dev", "dst", "table", "metric", "nh_info")
    fields["expires"] = "expires" in route
    fields["nexthops"] = sorted(map(hop, route.get("nexthops", [])), key=str)
    return fields


def network_facts():
    questions = ["address", "route show table all", "neighbour show nud permanent", "rule", "nexthop"]
    started = set(sysctls.with_ipv6_started())
    links, routes, neighbours, rules, nexthops = queries("ip", questions, "-d")
    by_name = {link["ifname"]: link for link in links}
    for name, link in by_name.items():
        yield ("link", name), link_fields(link, by_name)
        yield ("link-local", name), link_local(link, name in started)
        for address in link["addr_info"]:
            if not KERNELS_LINK_LOCAL.fullmatch(address["local"]):
                yield ("address", name, f"{address['local']}/{address['prefixlen']}"), address_fields(address)
    for route in routes:
        place = (route.get("dev"), route["dst"], route.get("table"), route.get("metric"))
        if route.get("protocol") != "kernel" or "gateway" in route or "metrics" in route:
            yield ("route", *place), route_fields(route)
        # The kernel's other routes follow the carrier, or only repeat the addresses.
        elif ":" not in route["dst"] and route.get("type") == "unicast":
            yield ("prefix-route", *place, route.get("prefsrc")), route_fields(route)
    for neighbour in neighbours:
        yield ("neighbour", neighbour["dev"], neighbour["dst"]), neighbour.get("lladdr", "none")
    # A group shows in the hops of its routes.
    for nexthop in nexthops:
        if "dev" in nexthop:
            yield ("nexthop", nexthop["dev"], nexthop["id"]), nexthop.get("gateway")
    for family, own in [("ipv4", rules), ("ipv6", queries("ip", ["rule"], "-6", "-d")[0])]:
        # Rules of one priority for different sources never compete.
        yield ("routing-rules", family), sorted(own, key=lambda rule: (rule["priority"], rule["src"]))


def default_tos(device):
    """It is zero until rdma_cm is loaded."""
    if not os.path.exists("/sys/module/rdma_cm"):
        return "0"
    folder = f"{CONFIGFS}/rdma_cm/{device}"
    with mounted("configfs", CONFIGFS, "configfs"):
        # rdmactl leaves its own folder here if it is killed while it reads.
        os.makedirs(folder, exist_ok=True)
        try:
            return read(f"{folder}/ports/1/default_roce_tos")
        finally:
            os.rmdir(folder)


def device_facts():
    # With no device there is nothing to ask, and running rdma would load ib_core.
    if not os.path.exists("/sys/class/infiniband") or not os.listdir("/sys/class/infiniband"):
        return
    links, devices = queries("rdma", ["link", "dev"], "-d")
    for link in links:
        name = link["ifname"]
        folder = f"/sys/class/infiniband/{name}"
        if os.path.exists(f"{folder}/parent"):
            yield ("device", name), {"type": "rxe", "netdev": link.get("netdev")}
        elif "RNIC" in (read(f"{folder}/node_type") or ""):
            yield ("device", name), {"type": "siw", "netdev": link.get("netdev")}
        else:
            yield ("port", name, link["port"]), {"guid": read(f"{folder}/node_guid"), "netdev": link.get("netdev")}
        yield ("description", name), read(f"{folder}/node_desc")
        is_ethernet = read(f"{folder}/ports/1/link_layer") == "Ethernet"
        if is_ethernet and os.path.exists(f"{folder}/ports/1/gids/0") and "RNIC" not in read(f"{folder}/node_type"):
            yield ("tos", name), default_tos(name)
    for device in devices:
        yield ("adaptive-moderation", device["ifname"]), device.get("adaptive-moderation")


def filter_facts():
    hooks = []
    for qdisc in queries("tc", ["qdisc show"])[0]:
        # The kernel attaches the ones without a handle when a link first comes up.
        if qdisc["handle"] != "0:":
            yield ("qdisc", qdisc["dev"], qdisc["handle"]), without(qdisc, "dev", "handle", "refcnt")
        sides = {"clsact": ["ingress", "egress"], "ingress": ["ingress"]}.get(qdisc["kind"], [])
        hooks += [(qdisc["dev"], side) for side in sides]
    answers = queries("tc", [f"filter show dev {name} {hook}" for name, hook in hooks]) if hooks else []
    for (name, hook), filters in zip(hooks, answers):
        for found in filters:
            if "options" in found:
                options = found["options"]
                actions = [without(action, "index", "ref", "bind") for action in options.get("actions", [])]
                is_own = any(action.get("cookie", "").startswith(OWN_COOKIE) for action in actions)
                keys = json.dumps(options.get("keys"), sort_keys=True)
                key = ("rule" if is_own else "filter", name, hook, found["chain"], found["pref"], keys)
                yield key, {**without(options, "keys"), "protocol": found["protocol"], "actions": actions}


def sysctl_facts():
    """One fact for each folder, which keeps a comparison cheap."""
    for folder, values in sysctls.of_interfaces():
        yield ("sysctl", folder), values
    shared = [f"net/{family}/conf/{name}" for family in sysctls.FAMILIES for name in ("all", "default")]
    for folder in [*shared, "net/ipv4/neigh/default"]:
        yield ("sysctl", folder), sysctls.in_folder(folder)
    yield ("sysctl", "net/ipv4"), {"ip_forward": read("/proc/sys/net/ipv4/ip_forward")}


def settings_files():
    for path in filter(os.path.exists, [*MEMLOCK_FILES, NCCL_FILE]):
        yield ("file", path), read(path)


READERS = [network_facts, device_facts, filter_facts, sysctl_facts, settings_files, tuning_facts, function_facts]


def witness(readers=READERS):
    return {key: value for reader in readers for key, value in reader()}


def name_of(key):
    return " ".join(str(part) for part in key if part is not None)


def differing(expected, found):
    keys = [key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key)]
    return sorted(keys, key=str)


def describe(keys, expected, found):
    """A line for each key, with only the fields that differ."""
    lines = []
    for key in keys:
        old, new = expected.get(key), found.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            old, new = ({name: side.get(name) for name in differing(old, new)} for side in (old, new))
        lines.append(f"{name_of(key)}: {old} -> {new}")
    return lines
