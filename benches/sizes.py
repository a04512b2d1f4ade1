"""How `plan` grows with its config, and what the largest configs take. It reads a snapshot, and changes nothing.

sizes.py RDMACTL [SHAPE...]
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import report

TREE = Path(__file__).parent.parent / "testdata/sysfs/soft-roce"
ADDRESS_SPACE = 1 << 30


@dataclass
class Shape:
    head: str
    item: Callable[[int], str]
    # About as many as the limits of docs/config.md allow.
    most: int
    # The smaller of the two sizes that are compared.
    few: int = 10_000
    exits: tuple[int, ...] = (0, 1)

    def config(self, count: int) -> str:
        return self.head + "\n" + "".join(self.item(index) + "\n" for index in range(count))


def ip(index: int) -> str:
    return f"10.{index >> 16}.{index >> 8 & 255}.{index & 255}"


def glob(index: int) -> str:
    return f" n{index}: {{match: {{name: 'eth*'}}, mtu: 9000}}"


def vlan(index: int) -> str:
    return f" v{index}: {{type: vlan, parent: eth2, vlan-id: {index + 1}}}"


def routed_vlan(index: int) -> str:
    subnet = f"fd00:{index + 1:x}:"
    addressing = f"addresses: ['{subnet}:2/64'], routes: [{{to: '::/0', via: '{subnet}:1'}}]"
    link = f"type: vlan, parent: eth0, vlan-id: {index + 1}"
    return f" v{index}: {{{link}, {addressing}, source-routing: {{table: {index + 1000}}}}}"


def aliased(field: str) -> Callable[[int], str]:
    return lambda index: f" v{index}: {{type: vlan, parent: eth2, vlan-id: {index + 1}, {field}: *a}}"


ADDRESSES = f"x-a: &a [{', '.join(f'{ip(index)}/32' for index in range(1000))}]\ninterfaces:"
SYSCTLS = f"x-a: &a {{ipv4: {{{', '.join(f'k{index}: 1' for index in range(500))}}}}}\ninterfaces:"
FLOW = "flows:\n f:\n  interface: eth0\n  matchers:\n   m:\n    priority: 1\n    rules:"
ROUTED = "interfaces:\n eth0:\n  addresses: [192.0.2.1/24]\n  routes:"
SOURCE_ROUTED = """interfaces:
 eth0:
  source-routing: {table: 9}
  routes: [{to: default, via: 10.0.0.1}]
  addresses:"""
SHAPES = {
    "missing interfaces": Shape("interfaces:", lambda index: f" n{index}: {{mtu: 9000}}", 749_000),
    "empty entries": Shape("x-empty: &e {}\ninterfaces:", lambda index: f" {index:x}: *e", 1_490_000),
    "missing devices": Shape("devices:", lambda index: f" n{index}: {{mtu: 4096}}", 749_000),
    "software devices": Shape("devices:", lambda index: f" r{index}: {{type: rxe, netdev: n{index}}}", 420_000),
    "one glob": Shape("interfaces:", glob, 360_000),
    "two documents": Shape("owner: a\n---\ninterfaces:", glob, 360_000),
    "a condition": Shape("when: {hostname: other}\nowner: a\n---\ninterfaces:", glob, 360_000),
    "different globs": Shape("interfaces:", lambda index: f" n{index}: {{match: {{name: 'e{index}*'}}}}", 440_000),
    "modules": Shape("modules:", lambda index: f"- m{index:x}", 1_490_000),
    "parameters": Shape("modules:\n rdma_rxe:\n  parameters:", lambda index: f"   {index:x}p: 1", 1_270_000),
    "sysctls": Shape("system:\n sysctl:", lambda index: f"  a.b{index:x}: 1", 1_180_000),
    "addresses": Shape("interfaces:\n eth1:\n  addresses:", lambda index: f"  - {ip(index)}/32", 500_000),
    "source-routed addresses": Shape(SOURCE_ROUTED, lambda index: f"  - {ip(index + 2)}/8", 499_000, 5000),
    "routes": Shape(ROUTED, lambda index: f"  - {{to: {ip(index)}/32, via: 192.0.2.2}}", 390_000),
    "invalid values": Shape("interfaces:", lambda index: f" n{index}: {{mtu: 0}}", 749_000, exits=(65,)),
    "VLANs": Shape("interfaces:", vlan, 4094, 400),
    "source-routed VLANs": Shape("interfaces:", routed_vlan, 4094, 400),
    "aliases of 1,000 addresses": Shape(ADDRESSES, aliased("addresses"), 500, 10),
    "aliases of 500 sysctls": Shape(SYSCTLS, aliased("sysctl"), 1000, 20),
    "flow rules": Shape(FLOW, lambda index: f"    - {{match: {{src-ip: {ip(index)}}}, action: drop}}", 250_000),
}


def limit_address_space() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))


def plan(rdmactl: str, folder: Path, shape: Shape, count: int, runs: int) -> tuple[float, float]:
    """Gives the median of the seconds, and the peak megabytes."""
    (folder / "config.yaml").write_text(shape.config(count))
    command = [rdmactl, "plan", "-f", "config.yaml", "--from", "host.json", "--format", "json"]
    seconds, megabytes = [], 0.0
    for _ in range(runs):
        began = time.perf_counter()
        with (folder / "plan.json").open("w") as output:
            process = subprocess.Popen(command, cwd=folder, stdout=output, preexec_fn=limit_address_space)
            _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - began)
        megabytes = usage.ru_maxrss * 1024 / 1e6
        if os.WIFSIGNALED(status):
            return statistics.median(seconds), float("inf")
        # A run that fails early would be fast for the wrong reason.
        if (code := os.WEXITSTATUS(status)) not in shape.exits:
            sys.exit(f"plan exited with {code}")
    with (folder / "plan.json").open() as output:
        if "config-too-large" in output.read(1000):
            sys.exit("a config of this benchmark is past the limits")
    return statistics.median(seconds), megabytes


def main() -> None:
    rdmactl = os.path.abspath(sys.argv[1])
    # A captured tree holds no addresses or routes, and none is planned without them.
    printed = subprocess.run([rdmactl, "snapshot", "--root", TREE], check=True, capture_output=True, text=True).stdout
    taken = json.loads(printed)
    taken["attachments"]["routing"] = {}
    unknown = json.dumps({"unknown": "a captured tree holds no addresses"})
    snapshot = json.dumps(taken).replace(unknown, json.dumps({"is": []}))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "host.json").write_text(snapshot)
        for title in sys.argv[2:] or SHAPES:
            shape = SHAPES[title]
            few, many = (plan(rdmactl, folder, shape, count, 3)[0] for count in (shape.few, 10 * shape.few))
            report(f"plan, {title}: time, {10 * shape.few:,} / {shape.few:,}", many * 1000, few * 1000, "ms", 12)
            seconds, megabytes = plan(rdmactl, folder, shape, shape.most, 1)
            report(f"  {shape.most:,} in {seconds:.1f} s: memory / 1 GiB", megabytes, ADDRESS_SPACE / 1e6, "MB", 1)


if __name__ == "__main__":
    main()
