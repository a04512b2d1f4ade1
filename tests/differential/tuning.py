"""Lossless RoCE and interface tuning, on hosts that get the simulated adapter under one of its drivers."""

import os
from collections.abc import Iterator
from random import Random
from typing import Any

from commands import run
from hosts import GROUP, Host
from setting import Setting, entries, entry_at
from tuning_witness import has_adapter

Config = dict[str, Any]
Rows = Iterator[tuple[str, object, object]]

MODULE = "/guest/control/simulated_adapter.ko"
DEVICES = {"mlx5": "mlx5_0", "ofed": "mlx5_0", "bnxt_en": "bnxt_re0", "ice": "irdma0"}
FLAGS = {
    "mlx5": ["rx_cqe_compress", "rx_striding_rq", "tx_port_ts"],
    "ofed": ["rx_cqe_compress", "dropless_rq"],
    "bnxt_en": [],
    "ice": ["legacy-rx"],
}
FEATURES = {
    "gro": "generic-receive-offload",
    "lro": "large-receive-offload",
    "ntuple": "ntuple-filters",
    "rxhash": "receive-hashing",
    "rx-all": "rx-all",
    "tso": "tcp-segmentation-offload",
}
ETS: list[dict[int, int | str]] = [{0: 10, 3: 90, 6: "strict"}, {0: 100}, {1: 25, 4: 75}]


def on_off(value: bool) -> str:
    return "on" if value else "off"


def by_number(facts: Any, line: str) -> dict[int, str]:
    words = facts["dcb", "eth3"].get(line, "").split()
    return {int(number): value for number, value in (word.split(":") for word in words)}


class Adapter(Setting):
    """Furnishes the host for the settings after it."""

    def furnish(self, rng: Random, host: Host) -> None:
        if rng.random() >= 0.2 or not os.path.exists(MODULE):
            return
        host.driver = driver = rng.choice(list(DEVICES))
        lines = [(1.0, f"insmod {MODULE} driver={driver}"), (0.8, "ip link set eth3 up")]
        if driver == "ice":
            lines.append((0.8, "ethtool --set-priv-flags eth3 fw-lldp-agent off"))
        lines += [
            (0.4, "dcb ets set dev eth3 tc-tsa all:strict 0:ets 1:ets tc-bw all:0 0:30 1:70 prio-tc all:0 4:1"),
            (0.4, "dcb app add dev eth3 dscp-prio 26:4"),
            (0.3, "dcb app add dev eth3 dscp-prio 10:1"),
            (0.2, "dcb ets set dev eth3 tc-tsa all:ets tc-bw all:0 0:40 3:60"),
            (0.4, "dcb pfc set dev eth3 prio-pfc 4:on"),
            (0.4, "ethtool -A eth3 rx on tx off"),
            (0.3, "ethtool -K eth3 lro on"),
            (0.2, f"ethtool --set-priv-flags eth3 {rng.choice([*FLAGS[driver], 'none'])} on"),
            (0.3, "echo 0 | tee /sys/class/net/eth3/ecn/roce_rp/enable/[35]"),
            (0.3, "echo 1 >/sys/kernel/debug/mlx5/0000:02:00.0/cc_params/np_cnp_prio_mode"),
            (0.3, "echo 96 >/sys/class/infiniband/mlx5_0/tc/1/traffic_class"),
            (0.5, "ip address add fd00:99::1/64 dev eth3 nodad"),
            (0.5, f"ip link add link eth3 name eth3.9 group {GROUP} up type vlan id 9"),
            (0.8, "ip address add 10.99.0.1/24 dev eth3.9; ip route add 172.29.0.0/24 via 10.99.0.254"),
        ]
        host.adapter_script = [line for chance, line in lines if rng.random() < chance]

    def declare(self, rng: Random, host: Host, config: Config) -> None:
        pass

    def compare(self, config: Config, facts: Any) -> Rows:
        yield from ()

    def reset(self) -> None:
        if has_adapter():
            run("rmmod", "simulated_adapter").check_returncode()


class Ethtool(Setting):
    def declare(self, rng: Random, host: Host, config: Config) -> None:
        if not host.driver:
            return

        def switches(names: list[str]) -> dict[str, bool]:
            return {name: rng.random() < 0.5 for name in names if rng.random() < 0.4}

        choices = {
            "rings": {"rx": rng.choice([512, 8192])},
            "channels": {"combined": rng.choice([4, 32])},
            "pause": switches(["rx", "tx"]),
            "features": switches(list(FEATURES)),
            "private-flags": switches(FLAGS[host.driver]),
        }
        entry_at(config, "interfaces", "eth3").update({key: own for key, own in choices.items() if rng.random() < 0.4})
        for name, kind in host.kinds.items():
            # Theirs follow the parent's, which a plan does not foresee.
            if kind not in ("macvlan", "ipvlan") and rng.random() < 0.2:
                entry_at(config, "interfaces", name)["features"] = {"gro": rng.random() < 0.5}

    def compare(self, config: Config, facts: Any) -> Rows:
        labels = {"rx": "RX", "tx": "TX", "combined": "Combined", **FEATURES}
        for name, entry in entries(config, "interfaces"):
            if entry.get("state") == "absent":
                continue
            for kind in ["rings", "channels", "pause", "features", "private-flags"]:
                for field, value in entries(entry, kind):
                    wanted = on_off(value) if isinstance(value, bool) else str(value)
                    yield f"{kind}.{field} of {name}", wanted, facts[kind, name].get(labels.get(field, field))


class Dcb(Setting):
    def declare(self, rng: Random, host: Host, config: Config) -> None:
        choices = {
            "pfc": rng.choice([[], [3], [3], [3, 4]]),
            "dscp": {dscp: rng.choice([3, 3, 1, "none"]) for dscp in rng.sample([10, 26, 40], 2)},
            "ets": rng.choice(ETS),
        }
        if host.driver:
            chosen = {key: own for key, own in choices.items() if rng.random() < 0.3}
            entry_at(config, "interfaces", "eth3")["dcb"] = chosen

    def compare(self, config: Config, facts: Any) -> Rows:
        yield from self.rows(config.get("interfaces", {}).get("eth3", {}).get("dcb", {}), facts)

    @staticmethod
    def rows(dcb: Config, facts: Any) -> Rows:
        if "pfc" in dcb:
            yield "PFC", dcb["pfc"], [number for number, on in by_number(facts, "prio-pfc").items() if on == "on"]
        for dscp, priority in entries(dcb, "dscp"):
            yield f"DSCP {dscp}", str(priority), by_number(facts, "dscp-prio").get(dscp, "none")
        for priority, share in entries(dcb, "ets"):
            own = int(by_number(facts, "prio-tc")[priority])
            way = by_number(facts, "tc-tsa")[own]
            yield f"the share of {priority}", str(share), by_number(facts, "tc-bw")[own] if way == "ets" else way


class Congestion(Setting):
    def declare(self, rng: Random, host: Host, config: Config) -> None:
        if host.driver in ("mlx5", "ofed") and rng.random() < 0.25:
            ecn = {"cnp-dscp": rng.choice([46, 48]), "cnp-priority": 6, "priorities": rng.choice([[3], [0, 3, 5]])}
            entry_at(config, "devices", "mlx5_0")["ecn"] = ecn
        if host.driver == "ofed" and rng.random() < 0.25:
            entry_at(config, "devices", "mlx5_0")["traffic-class"] = rng.choice([106, "none"])

    def compare(self, config: Config, facts: Any) -> Rows:
        entry = config.get("devices", {}).get("mlx5_0", {})
        if "ecn" in entry:
            knobs = facts["cc_params", "eth3"]
            found = [knobs[f"np_cnp_{name}"] for name in ["dscp", "prio", "prio_mode"]]
            yield "the CNPs", [str(entry["ecn"]["cnp-dscp"]), "6", "0"], found
            for path, on in facts["ecn", "eth3"].items():
                if "enable" in path:
                    yield path, int(path[-1]) in entry["ecn"]["priorities"], on == "1"
        if "traffic-class" in entry:
            wanted = "" if entry["traffic-class"] == "none" else "Global tclass=106"
            yield "the traffic class", wanted, facts["traffic-class", "eth3"]["traffic_class"]


class Lossless(Setting):
    def declare(self, rng: Random, host: Host, config: Config) -> None:
        if host.driver and rng.random() < 0.4:
            entry_at(config, "devices", DEVICES[host.driver])["lossless"] = True
        if host.driver == "ice" and rng.random() < 0.7:
            entry_at(config, "interfaces", "eth3", "private-flags")["fw-lldp-agent"] = False

    def compare(self, config: Config, facts: Any) -> Rows:
        for name, entry in entries(config, "devices"):
            if "lossless" in entry:
                yield from Dcb.rows({"dscp": {26: 3, 48: 6}}, facts)
                yield "PFC on 3", "on", by_number(facts, "prio-pfc")[3]
                yield "pause", ["off", "off"], [facts["pause", "eth3"][side] for side in ["RX", "TX"]]
                yield "the ToS", "106", facts["tos", name]


TUNING = [Adapter(), Ethtool(), Dcb(), Congestion(), Lossless()]
