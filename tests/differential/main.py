"""Tests rdmactl against iproute2 on random hosts. It rewires the network, so scripts/differential runs it in a guest.

    main.py FIRST_SEED COUNT

Each seed builds a host and a config, and holds rdmactl to these, with iproute2, ethtool and /proc/sys as the witness:

    foreseen    a plan that can be applied is applied; one that cannot, or is disruptive, is refused
    converged   after apply the host matches the config, check is in sync, and a second apply changes nothing
    announced   the plan named each link that changed, and each address and route that went; foreign filters stay
    rolled-back an apply that exits 1 leaves the host as it was, also after SIGTERM or a failed system call
    reverted    revert leaves the host as it was
    recovered   after kill -9 and recovery the host is as before or as after, and nothing between

An undo may lose only what the plan listed as irreversible, and leave only what it noted. It must then say so.
strace places the signals and errors, so a seed repeats. A failure prints the host and the config that gave it.
"""

import shutil
import sys
import tempfile
import time

import hosts
from commands import read, run, write
from settings import SETTINGS
from trial import Broken, Trial, tally
from witness import CONFIGFS

STATE = "/var/lib/rdmactl"
MODULES = "veth 8021q macvlan ipvlan bridge rdma_rxe rdma_ucm sch_ingress cls_flower act_gact".split()


def prepare():
    if "rdmactl_guest=plain" not in read("/proc/cmdline").split():
        sys.exit("This test would wreck the host that it runs on; run it with scripts/differential.")
    run("modprobe", "bonding", "max_bonds=0").check_returncode()
    run("modprobe", "dummy", "numdummies=0").check_returncode()
    run("modprobe", "-a", *MODULES).check_returncode()
    run("modprobe", "siw").check_returncode()
    run("mount", "-t", "configfs", "none", CONFIGFS).check_returncode()
    run("mount", "-t", "debugfs", "none", "/sys/kernel/debug").check_returncode()
    write("/proc/sys/net/ipv6/conf/default/accept_dad", 0)
    # A new link follows a `default` sysctl only until that is first written, so the first seed would meet another host.
    for setting in SETTINGS:
        setting.reset()


def passes(seed):
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(seed, folder)
        try:
            trial.run()
        except Broken as broken:
            name, lines = broken.args
            print(f"FAILED seed {seed}: {name}", *(f"  ! {line}" for line in lines), sep="\n")
            print(*(f"    {line}" for line in trial.story), sep="\n", flush=True)
            return False
        except Exception as error:
            error.add_note("\n    ".join([f"at seed {seed}", *trial.story]))
            raise
        finally:
            hosts.remove_all()
            for setting in SETTINGS:
                setting.reset()
            shutil.rmtree(STATE, ignore_errors=True)
    return True


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    first, count = map(int, sys.argv[1:])
    prepare()
    started = time.monotonic()
    failed = [seed for seed in range(first, first + count) if not passes(seed)]
    print("; ".join(f"{what}: {number}" for what, number in sorted(tally.items())))
    print(f"{count - len(failed)} passed, {len(failed)} failed in {time.monotonic() - started:.0f} s")
    if failed:
        print("Failed seeds:", *failed)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
