"""The bandwidth of `probe --connect` against that of ib_write_bw. scripts/bench runs this in two guests."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

from measure import run

RDMACTL = "/guest/bin/rdmactl"
LISTENER = "192.0.2.1"
RUNS = 11
TOLERANCE = 0.2
LINK_RATE = "60mbit"
# As the probe: 64 KiB writes on one queue pair that rdma_cm connects. It counts the middle two seconds.
IB_WRITE_BW = "ib_write_bw -d rxe0 -R -s 65536 -D 4 -f 1 -F --report_gbits --output bandwidth".split()


def output(*arguments: str) -> str:
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, text=True).stdout


def listen(turn: int) -> None:
    run(RDMACTL, "probe", "--listen", LISTENER)
    with subprocess.Popen(IB_WRITE_BW, stdout=subprocess.DEVNULL) as server:
        while server.poll() is None and "LISTEN" not in output("rdma", "resource", "show", "cm_id"):
            time.sleep(0.1)
        Path(f"/mnt/listening-{turn}").touch()
    if server.returncode:
        raise subprocess.CalledProcessError(server.returncode, IB_WRITE_BW)


def connect(turn: int) -> tuple[float, float]:
    """Gives the Mb/s of each."""
    result = json.loads(output(RDMACTL, "probe", "--connect", LISTENER, "--wait", "60s", "--format", "json"))
    while not Path(f"/mnt/listening-{turn}").exists():
        time.sleep(0.1)
    # A warning may come before the figure.
    peer = float(output(*IB_WRITE_BW, LISTENER).split()[-1])
    return 1000 * result["rails"][0]["gigabits_per_second"], 1000 * peer


def main() -> None:
    node = int(os.environ["RDMACTL_GUEST_NODE"])
    run("modprobe", "-a", "rdma_rxe", "rdma_ucm")
    run("ip", "link", "set", "eth0", "mtu", "4200", "up")
    run("ip", "address", "add", f"192.0.2.{node}/24", "dev", "eth0")
    run("rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "eth0")
    compare(node, "two hosts", range(RUNS))
    # Without a limit the emulated processors set the rate. On a fabric the link does.
    run(*f"tc qdisc add dev eth0 root tbf rate {LINK_RATE} burst 64k latency 500ms".split())
    compare(node, f"a link of {LINK_RATE}", range(RUNS, 2 * RUNS))


def compare(node: int, name: str, numbers: range) -> None:
    if node == 1:
        for turn in numbers:
            listen(turn)
        return
    turns = [connect(turn) for turn in numbers]
    print("Mb/s in each turn:", ", ".join(f"{own:.0f} / {peer:.0f}" for own, peer in turns))
    own, peer = (statistics.median(figures) for figures in zip(*turns, strict=True))
    # Within each turn, so that a slow spell of the machine hits both.
    ratio = statistics.median(turn[0] / turn[1] for turn in turns)
    verdict = "met" if abs(ratio - 1) <= TOLERANCE else "MISSED"
    figures = f"{own:.1f} / {peer:.1f} Mb/s, median ratio {ratio:.2f}x"
    print(f"probe, {name} / ib_write_bw   {figures}   within {TOLERANCE:.0%}: {verdict}")


if __name__ == "__main__":
    main()
