"""Reading the network's sysctls, fast enough to do it after every command."""

import os
import socket
import struct

from commands import read

RTM_GETLINK, NLMSG_ERROR, NLMSG_DONE = 18, 2, 3
NLM_F_REQUEST, NLM_F_DUMP = 0x1, 0x300
IFLA_IFNAME, IFLA_AF_SPEC = 3, 26
IFLA_INET_CONF, IFLA_INET6_FLAGS, IFLA_INET6_CONF = 1, 1, 2
IF_READY = 0x80000000
FAMILIES = {"ipv4": (socket.AF_INET, IFLA_INET_CONF), "ipv6": (socket.AF_INET6, IFLA_INET6_CONF)}

values_by_array: dict[bytes, dict[str, str]] = {}


def in_folder(folder):
    """The readable files of a folder below /proc/sys, by name."""
    values = {entry.name: read(entry.path) for entry in os.scandir(f"/proc/sys/{folder}") if entry.is_file()}
    return {name: value for name, value in values.items() if value is not None}


def of_interfaces():
    """Each interface's folder below net/FAMILY/conf, with its values.

    An interface has some ninety of them. One netlink dump holds them all, as arrays without names, and most
    interfaces have the same. So a folder is read only when its array is one that has not been seen yet.
    """
    for link in links():
        name, families = link[IFLA_IFNAME].rstrip(b"\0").decode(), attributes(link.get(IFLA_AF_SPEC, b""))
        for family, (number, conf) in FAMILIES.items():
            if number in families:
                folder, array = f"net/{family}/conf/{name}", attributes(families[number])[conf]
                if array not in values_by_array:
                    values_by_array[array] = in_folder(folder)
                yield folder, values_by_array[array]


def with_ipv6_started():
    """The names of the links that have had a carrier since they came up. ip does not show that."""
    for link in links():
        ipv6 = attributes(link.get(IFLA_AF_SPEC, b"")).get(socket.AF_INET6)
        if ipv6 and struct.unpack("I", attributes(ipv6)[IFLA_INET6_FLAGS])[0] & IF_READY:
            yield link[IFLA_IFNAME].rstrip(b"\0").decode()


def attributes(data):
    found, offset = {}, 0
    while offset < len(data):
        length, kind = struct.unpack_from("HH", data, offset)
        found[kind & 0x3FFF] = data[offset + 4 : offset + length]
        offset += (length + 3) & ~3
    return found


def links():
    found = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        netlink.send(struct.pack("IHHII16x", 32, RTM_GETLINK, NLM_F_REQUEST | NLM_F_DUMP, 1, 0))
        while True:
            data, offset = netlink.recv(65536), 0
            while offset < len(data):
                length, kind = struct.unpack_from("IH", data, offset)
                assert kind != NLMSG_ERROR, "the kernel refused to list its links"
                if kind == NLMSG_DONE:
                    return found
                found.append(attributes(data[offset + 32 : offset + length]))
                offset += (length + 3) & ~3
