"""The benchmark's jobs. They rebuild the host that they run on, so scripts/bench runs them in a guest."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import Command, compare, medians, report, run

PEERS = Path(__file__).parent / "peers"
SCALE = "/tmp/scale.sh"
PROVISION = "/tmp/provision.sh"
RDMACTL = "/guest/bin/rdmactl"
SIZES = (1000, 100)


def write(name: str, lines: list[str]) -> str:
    path = Path("/tmp") / name
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def device_config(count: int) -> str:
    interfaces = [f"  d{index}: {{state: up, mtu: 4200}}" for index in range(count)]
    devices = [f"  rxe{index}: {{type: rxe, netdev: d{index}}}" for index in range(count)]
    return write(f"devices-{count}.yaml", ["interfaces:", *interfaces, "devices:", *devices])


def bare_interfaces(count: int) -> None:
    """Leaves `count` dummy interfaces, down, and no RDMA device."""
    existing = len(list(Path("/sys/class/infiniband").iterdir()))
    if existing:
        run(SCALE, "teardown", str(existing))
    if count:
        run(SCALE, "setup", str(count))


def devices() -> None:
    config = device_config(128)
    apply = Command([RDMACTL, "apply", "-f", config], lambda: bare_interfaces(128))
    batch = Command([SCALE, "batch", "128"], apply.prepare)
    compare("apply, 128 devices / iproute2 batch", apply, batch, 5, 1)
    check = Command([RDMACTL, "check", "-f", config])
    compare("check, 128 devices / bash on sysfs", check, Command([SCALE, "check-sysfs", "128"]), 31, 0.7)
    report("check, 128 devices: peak memory / 20 MB", check.peak_megabytes(), 20, "MB", 1)
    bare_interfaces(0)


def deletion() -> None:
    def create() -> None:
        run(SCALE, "create", "128")

    bare_interfaces(128)
    run(SCALE, "links", "128")
    config = write("absent.yaml", ["devices:", *(f"  rxe{index}: {{state: absent}}" for index in range(128))])
    apply, batch = Command([RDMACTL, "apply", "-f", config], create), Command([SCALE, "delete", "128"], create)
    compare("apply, deleting 128 devices / rdma -b", apply, batch, 5, 1.5)
    create()
    bare_interfaces(0)


def previous() -> None:
    """A config that uses nothing new, against the release that lacks the new features."""
    # Run from the shared folder, it would be slower for that alone.
    released = shutil.copy(os.environ["RDMACTL_PREVIOUS"], "/tmp/rdmactl-previous")
    for count in (2, 128):
        config = device_config(count)
        bare_interfaces(count)
        run(SCALE, "batch", str(count))
        own, peer = (Command([program, "check", "-f", config]) for program in (RDMACTL, released))
        compare(f"check, {count} devices / the previous release", own, peer, 31, 1)
        report(f"check, {count} devices: peak memory / its", own.peak_megabytes(), peer.peak_megabytes(), "MB", 1)
    bare_interfaces(0)


def rails() -> None:
    config = write(
        "rails.yaml",
        [
            "devices:",
            "  rails: {match: {board: 'MT_*'}, name: 'rail{index}', expect: {count: 8}}",
            "interfaces:",
            "  rails:",
            "    match: {device: {ref: rails}}",
            "    name: 'rdma{index}'",
            "    state: up",
            "    mtu: 4200",
            "    addresses: ['10.{index+1}.3.7/16']",
            "    routes: [{to: 10.0.0.0/8, via: '10.{index+1}.0.1'}]",
            "    source-routing: {table: '{index+101}'}",
            "    dcb: {pfc: [3], dscp: {26: 3}}",
        ],
    )

    def new_adapters() -> None:
        run("rmmod", "simulated_adapter")
        run("sh", "-c", "while ip rule delete priority 1000 2>/dev/null; do :; done; rm -rf /var/lib/rdmactl")
        run("modprobe", "simulated_adapter", "infiniband_bus=255")

    run("load-adapter")
    apply, script = Command([RDMACTL, "apply", "-f", config], new_adapters), Command(["/tmp/rails.sh"], new_adapters)
    compare("apply, eight rails / ip, rdma, dcb and sysctl", apply, script, 5, 0.5)
    # The peer ran last, so this shows that it did the same work.
    run(RDMACTL, "check", "-f", config)
    new_adapters()
    run("rmmod", "simulated_adapter")


def host() -> None:
    config = write(
        "host.yaml",
        [
            "persist: true",
            "interfaces: {eth0: {mtu: 4200}, eth1: {mtu: 4200}}",
            "devices: {rxe0: {type: rxe, netdev: eth0}, rxe1: {type: rxe, netdev: eth1}}",
            "system:",
            "  memlock: unlimited",
            "  sysctl: {net.core.rmem_max: 16777216, net.ipv4.conf.all.arp_ignore: 2}",
        ],
    )
    # As after a new login, so that the limit is live.
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    run(PROVISION)
    run(RDMACTL, "apply", "-f", config)
    check = Command([RDMACTL, "check", "-f", config])
    compare("check, a provisioned host / shell script", check, Command([PROVISION, "--check"]), 31, 1)
    report("check, a provisioned host: peak memory / 20 MB", check.peak_megabytes(), 20, "MB", 1)
    for name in ("rxe0", "rxe1"):
        run("rdma", "link", "delete", name)


def health() -> None:
    config = write(
        "health.yaml",
        [
            "devices:",
            "  rails:",
            "    match: {board: 'MT_*', function: physical}",
            "    expect: {count: 8, state: active, rate: 400, width: 4x, firmware: '28', driver-version: '6',",
            "             pcie: full, errors: none, pkeys: 0xffff}",
            "system: {expect: {iommu: off, cmdline: net.ifnames=0}}",
        ],
    )
    run("load-adapter")
    for interface in Path("/sys/class/infiniband").glob("*/device/net/*"):
        run("ip", "link", "set", interface.name, "up")
    check = Command([RDMACTL, "check", "-f", config])
    compare("check, the health of 8 adapters / bash on sysfs", check, Command(["/tmp/health.sh"]), 31, 1)
    report("check, 8 adapters: peak memory / 20 MB", check.peak_megabytes(), 20, "MB", 1)
    run("rmmod", "simulated_adapter")


def sources(count: int) -> list[str]:
    return [f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}" for index in range(count)]


def flow_config(count: int) -> str:
    head = ["flows:", "  guard:", "    interface: wire", "    matchers:", "      all:", "        priority: 1"]
    rule = "          - {{match: {{src-ip: {}, protocol: udp, dst-port: 4791}}, action: drop}}"
    return write(f"flows-{count}.yaml", [*head, "        rules:", *map(rule.format, sources(count))])


def bare_wire() -> None:
    if Path("/sys/class/net/wire").exists():
        run("ip", "link", "delete", "wire")
    run("ip", "link", "add", "wire", "up", "type", "dummy")


def flows() -> None:
    rule = "filter add dev wire ingress protocol ip prio 1 flower src_ip {} ip_proto udp dst_port 4791 action drop"
    script = write("flows.tc", ["qdisc add dev wire clsact", *map(rule.format, sources(10_000))])
    config = flow_config(10_000)
    apply, batch = Command([RDMACTL, "apply", "-f", config], bare_wire), Command(["tc", "-batch", script], bare_wire)
    compare("apply, 10,000 rules / tc -batch", apply, batch, 5, 1.2)
    apply.seconds()
    show = Command(["tc", "-j", "filter", "show", "dev", "wire", "ingress"])
    compare("check, 10,000 rules / tc -j filter show", Command([RDMACTL, "check", "-f", config]), show, 5, 1.2)
    # Or every snapshot of the next job would hold its rules.
    run("ip", "link", "delete", "wire")


def snapshot_folder(count: int) -> str:
    taken = subprocess.run([RDMACTL, "snapshot"], check=True, capture_output=True, text=True).stdout
    own_name = json.dumps(Path("/proc/sys/kernel/hostname").read_text().strip())
    folder = Path(f"/tmp/snapshots-{count}")
    folder.mkdir()
    for index in range(count):
        (folder / f"node{index}.json").write_text(taken.replace(own_name, f'"node{index}"'))
    return str(folder)


def snapshots() -> None:
    config = device_config(2)
    bare_interfaces(2)
    run(RDMACTL, "apply", "-f", config)
    many, few = (Command([RDMACTL, "check", "-f", config, "--from", snapshot_folder(count)]) for count in (1000, 100))
    compare("check, snapshots: time, 1,000 / 100", many, few, 3, 12)
    report("check, snapshots: memory, 1,000 / 100", many.peak_megabytes(), few.peak_megabytes(), "MB", 12)
    bare_interfaces(0)


def tenfold(job: str, command: Callable[[int], Command], runs: int, few: int = 100) -> None:
    seconds, megabytes, sizes = [], [], f"{10 * few:,} / {few:,}"
    for count in (few, 10 * few):
        measured = command(count)
        seconds.append(statistics.median(measured.seconds() for _ in range(runs)))
        megabytes.append(measured.peak_megabytes())
    report(f"{job}: time, {sizes}", seconds[1] * 1000, seconds[0] * 1000, "ms", 12)
    report(f"{job}: memory, {sizes}", megabytes[1], megabytes[0], "MB", 12)


def creation() -> None:
    """The kernel takes longer for each device the more it has, so the peer's growth is shown too."""
    own = [Command([RDMACTL, "apply", "-f", device_config(count)], partial(bare_interfaces, count)) for count in SIZES]
    peer = [Command([SCALE, "batch", str(count)], partial(bare_interfaces, count)) for count in SIZES]
    many, few = medians(own[0], peer[0], 1), medians(own[1], peer[1], 5)
    report("apply, devices: time, 1,000 / 100", many[0] * 1000, few[0] * 1000, "ms", 12)
    report("iproute2 batch, for comparison: time, 1,000 / 100", many[1] * 1000, few[1] * 1000, "ms", 12)
    report("apply, devices: memory, 1,000 / 100", own[0].peak_megabytes(), own[1].peak_megabytes(), "MB", 12)
    bare_interfaces(0)


def routing() -> None:
    """All are on one interface. An mlx5 port has GIDs for fewer than 128 addresses."""

    def bare() -> None:
        bare_wire()
        run("rm", "-rf", "/var/lib/rdmactl")

    def apply_routes(count: int) -> Command:
        head = ["interfaces:", "  wire:", "    addresses: [192.0.2.1/24]", "    routes:"]
        routes = [f"      - {{to: {address}/32, via: 192.0.2.2}}" for address in sources(count)]
        return Command([RDMACTL, "apply", "-f", write("routes.yaml", head + routes)], bare)

    def apply_addresses(count: int) -> Command:
        addresses = [f"      - 10.{index >> 8}.{index & 255}.1/24" for index in range(count)]
        config = write("addresses.yaml", ["interfaces:", "  wire:", "    addresses:", *addresses])
        return Command([RDMACTL, "apply", "-f", config], bare)

    def revert(apply: Command) -> Command:
        def prepare() -> None:
            apply.seconds()

        return Command([RDMACTL, "revert"], prepare)

    tenfold("apply, routes", apply_routes, 3)
    tenfold("revert, routes", lambda count: revert(apply_routes(count)), 3)
    tenfold("apply, addresses", apply_addresses, 3, 20)
    tenfold("revert, addresses", lambda count: revert(apply_addresses(count)), 3, 20)
    run("ip", "link", "delete", "wire")


def growth() -> None:
    def apply_devices(count: int) -> Command:
        return Command([RDMACTL, "apply", "-f", device_config(count)], lambda: bare_interfaces(count))

    def apply_rules(count: int) -> Command:
        return Command([RDMACTL, "apply", "-f", flow_config(count)], bare_wire)

    def check_after(apply: Command) -> Command:
        apply.seconds()
        return Command([RDMACTL, "check", *apply.arguments[2:]])

    tenfold("apply, rules", apply_rules, 5)
    tenfold("check, rules", lambda count: check_after(apply_rules(count)), 9)
    run("ip", "link", "delete", "wire")
    run("rm", "-r", "/var/lib/rdmactl")

    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    tenfold("check, devices", lambda count: check_after(apply_devices(count)), 9)
    check_after(apply_devices(1024)).seconds()
    run(RDMACTL, "status")
    print("apply, check and status of 1,024 devices work with ulimit -n 1024")


def main() -> None:
    if "rdmactl_guest=" not in Path("/proc/cmdline").read_text():
        sys.exit("run this with scripts/bench")
    every = (devices, deletion, previous, rails, host, health, flows, snapshots, creation, routing, growth)
    jobs = {job.__name__: job for job in every}
    chosen = sys.argv[1:] or list(jobs)
    if not set(chosen) <= set(jobs):
        sys.exit(f"the jobs are: {' '.join(jobs)} probe sizes")
    # Off the shared folder, which is slow to read.
    run("cp", *map(str, PEERS.iterdir()), "/tmp")
    run("modprobe", "-a", "rdma_rxe", "rdma_ucm", "dummy", "sch_ingress", "cls_flower", "act_gact")
    # In this order, as `growth` leaves a limit on open files that the peers do not fit in.
    for name in (name for name in jobs if name in chosen):
        jobs[name]()
        # Or the next job would also look for what this one created.
        run("rm", "-rf", "/var/lib/rdmactl", "/etc/rdmactl")


if __name__ == "__main__":
    main()
