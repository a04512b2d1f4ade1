"""One seed: a host, a config, and the properties that rdmactl must keep on them."""

import collections
import json
import random
import re
import signal
import time

import settings
import sysctls
from commands import run, write
from hosts import Host, await_carriers, without_carrier
from plans import Plan
from witness import describe, differing, witness

FAULTY_CALLS = "sendto,sendmsg,write,pwrite64,fsync,fdatasync,rename,renameat,renameat2"
SETTLE_SECONDS = 2.5
ALLOW = "--allow-disruption"

tally: collections.Counter = collections.Counter()


class Broken(Exception):
    """A property, and the lines that contradict it."""


class Result:
    def __init__(self, process):
        self.exit, self.stderr = process.returncode, process.stderr
        try:
            self.json = json.loads(process.stdout)
        except ValueError:
            self.json = {"actions": [], "findings": []}
        self.codes = {finding["code"] for finding in self.json["findings"]}

    def lines(self):
        findings = [f"{finding['code']}: {finding['message']}" for finding in self.json["findings"]]
        return findings or self.stderr.splitlines()[-5:]

    def require(self, name, *exits):
        if self.exit not in exits:
            raise Broken(name, [f"exit {self.exit}, not {exits}", *self.lines()])
        return self


def rdmactl(*arguments, under=()):
    return Result(run(*under, "rdmactl", *arguments, "--format", "json"))


def expect_host(name, *candidates, excused=lambda key, expected, found: False):
    """The host's facts must be, or soon become, those of a candidate. Returns them."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        found = witness()
        wrong = [
            ([key for key in differing(facts, found) if not excused(key, facts.get(key), found.get(key))], facts)
            for facts in candidates
        ]
        keys, nearest = min(wrong, key=lambda pair: len(pair[0]))
        if not keys:
            return found
        if time.monotonic() > deadline:
            raise Broken(name, describe(keys, nearest, found))


class Trial:
    def __init__(self, seed, folder):
        self.seed, self.rng, self.folder = seed, random.Random(seed), folder
        self.host = Host(random.Random(f"{seed} host"))
        settings.furnish(seed, self.host)
        self.story = self.host.lines()
        self.trace = f"{folder}/trace"

    def run(self):
        self.host.build()
        prune = self.apply_an_earlier_config()
        config = settings.random_config(self.seed, self.host)
        self.story.append(f"rdmactl apply {' '.join([*prune, '-f'])} - <<<'{json.dumps(config)}'")
        self.target = self.save("config.yaml", config) + prune
        self.apply = ["apply", *self.target]
        await_carriers()
        self.before, lacked_carrier = witness(), without_carrier()
        self.unstarted = {link["ifname"] for link in lacked_carrier} - set(sysctls.with_ipv6_started())
        if not self.foresee():
            tally["refused by plan"] += 1
        elif not self.converge(config):
            tally["in sync already"] += 1
        else:
            tally["applied"] += 1
            calls = self.calls()
            self.revert("reverted")
            if self.plan.ends_following:
                self.converge(config)
                self.revert("reverted: a second time")
            elif lacked_carrier:
                self.apply_again()
            self.stumble(calls)
            self.die(calls)

    def save(self, name, config):
        write(f"{self.folder}/{name}", json.dumps(config))
        return ["-f", f"{self.folder}/{name}"]

    def apply_an_earlier_config(self):
        """Sometimes does, and then returns the flags that may prune its work."""
        if self.rng.random() >= 0.35:
            return []
        earlier = settings.random_config(f"{self.seed} earlier", self.host, keep_links=True)
        self.story.append(f"rdmactl apply {ALLOW} -f - <<<'{json.dumps(earlier)}'")
        rdmactl("apply", ALLOW, *self.save("earlier.yaml", earlier))
        return ["--prune"] * (self.rng.random() < 0.6)

    def foresee(self):
        """Plans, and tells whether the plan can be applied."""
        planned = rdmactl("plan", *self.target).require("foreseen: plan", 0, 1, 65)
        self.plan = Plan(planned.json["actions"])
        self.defers = any(finding["severity"] == "deferred" for finding in planned.json["findings"])
        if actions := self.plan.unguarded():
            raise Broken("foreseen: irreversible, and not disruptive", actions)
        if planned.exit or self.plan.is_disruptive:
            rdmactl(*self.apply).require("foreseen: refusal", planned.exit or 1)
            expect_host("rolled-back: refusal", self.before)
            self.apply.append(ALLOW)
        return planned.exit == 0

    def converge(self, config):
        """Applies, and tells whether that took any action."""
        applied = rdmactl(*self.apply, under=self.strace(f"trace={FAULTY_CALLS}"))
        if applied.exit == 1:
            expect_host("rolled-back: failed apply", self.before)
        applied.require("foreseen: apply", 0)
        self.after = witness()
        if problems := settings.mismatches(config, self.after):
            raise Broken("converged: witness", problems)
        rdmactl("check", *self.target).require("converged: check", 0)
        if rdmactl(*self.apply).require("converged: second apply", 0).json["changed"]:
            raise Broken("converged: second apply", ["it says that it changed the host"])
        expect_host("converged: second apply", self.after)
        # What a plan defers, and so what --prune then removes, only the apply can name.
        told = Plan(applied.json["actions"]) if self.defers else self.plan
        if keys := told.surprises(self.before, self.after):
            raise Broken("announced", describe(keys, self.before, self.after))
        return bool(applied.json["actions"])

    def apply_again(self):
        """Only a link's first carrier overwrites its IPv6 MTU, and gives it a link-local address or none.

        So in those, later applies must end as the second does. In all else the second must end as the first did.
        """
        self.story.append("# again")
        rdmactl(*self.apply).require("foreseen: apply after revert", 0)
        again = witness()
        for key in self.after.keys() & again.keys():
            if key[0] == "sysctl" and key[1].startswith("net/ipv6/conf/") and "mtu" in again[key]:
                self.after[key] = {**self.after[key], "mtu": again[key]["mtu"]}
        keys = (("link-local", name) for name in self.plan.first_carriers)
        self.after.update({key: again[key] for key in keys if key in again})
        self.expect("converged: apply after revert", self.after)
        self.revert("reverted: a second time")

    def expect(self, name, *candidates):
        return expect_host(name, *candidates, excused=self.plan.excuses)

    def expect_undone(self, name, result):
        """The host is as before, but for announced losses, and the result says whether there are any."""
        found = self.expect(name, self.before)
        keys = differing(self.before, found)
        left = [key for key in keys if self.plan.leaves(key, self.before.get(key), found.get(key))]
        lost = describe([key for key in keys if key not in left], self.before, found)
        if left := describe(left, self.before, found) + self.first_carriers(name, found):
            tally["announced side effects"] += 1
            if "maybe-not-restored" not in result.codes:
                raise Broken(f"{name}: a side effect stays, and no maybe-not-restored", left)
        if lost and "not-restored" not in result.codes:
            raise Broken(f"{name}: a loss, and no not-restored", lost)
        # Whether an ipvlan gets a carrier from its parent depends on the kernel, so that warning has a condition.
        warnings = [line for line in result.lines() if line.startswith("not-restored: ")]
        if not lost and any("if it gets a carrier" not in line for line in warnings):
            raise Broken(f"{name}: not-restored, and no loss", result.lines())
        if lost:
            tally["announced losses"] += 1
        self.before = found

    def first_carriers(self, name, found):
        """The link-local addresses that came with one. The witness shows them early, as a carrier comes late."""
        started = self.unstarted and self.unstarted & set(sysctls.with_ipv6_started())
        self.unstarted = self.unstarted - started
        keys = [key for key in (("link-local", link) for link in sorted(started)) if found.get(key)]
        if unannounced := [key for key in keys if self.plan.renamed(key)[1] not in self.plan.first_carriers]:
            raise Broken(f"{name}: a first carrier that was not announced", describe(unannounced, {}, found))
        return describe(keys, {}, found)

    def strace(self, *expressions):
        # A seccomp filter spares the other calls a stop, but strace cannot inject a signal through one.
        filtered = [] if "signal=" in expressions[-1] else ["-f", "--seccomp-bpf"]
        return ["strace", *filtered, "-o", self.trace, *(f"-e{expression}" for expression in expressions)]

    def calls(self):
        """Each call of the traced apply from its first write on, as a name and its number among those so named."""
        counts: collections.Counter = collections.Counter()
        calls: list[tuple[str, int]] = []
        with open(self.trace) as trace:
            traced = re.findall(r"^(\d+) +(\w+)\(([^,)]*)", trace.read(), re.MULTILINE)
        for pid, name, first in traced:
            if pid == traced[0][0]:
                counts[name] += 1
                if (calls or "write" in name) and first not in ("1", "2"):
                    calls.append((name, counts[name]))
        return calls

    def apply_with(self, fault, calls):
        name, number = self.rng.choice(calls)
        injection = f"inject={name}:{fault}:when={number}"
        self.story.append(f"# again, under strace -e {injection}")
        return rdmactl(*self.apply, under=self.strace(f"trace={name}", injection))

    def revert(self, name):
        self.story.append(f"rdmactl revert {ALLOW}")
        self.expect_undone(name, rdmactl("revert", ALLOW).require(name, 0))

    def ended_with_an_announced_loss(self, result):
        """Whether an undo went through, and exit 3 only tells of what it could not bring back."""
        is_loss = "not-restored" in result.codes and "undo-failed" not in result.codes
        return result.exit == 3 and is_loss and bool(self.plan.irreversible or self.plan.stale_ipv6_mtus)

    def stumble(self, calls):
        """Applies with one fault, and leaves the host as before."""
        # SIGTERM ends an apply that has not begun to change things. An error may strike the undo itself.
        fault, other_exit = self.rng.choice([("signal=TERM", -signal.SIGTERM), ("error=EIO", 3)])
        result = self.apply_with(fault, calls)
        name = f"rolled-back: exit {result.exit} after {fault}"
        tally[f"{fault} gave exit {result.exit}"] += 1
        if self.ended_with_an_announced_loss(result):
            self.expect_undone(name, result)
            return
        result.require("rolled-back: fault", 0, 1, other_exit)
        if result.exit not in (0, 3):
            expect_host(name, self.before)
            return
        if result.exit == 0:
            self.expect(name, self.after)
        self.revert("reverted: after a fault")

    def die(self, calls):
        self.apply_with("signal=KILL", calls)
        idle = self.save("idle.yaml", {"owner": "differential"})
        is_interrupted = "interrupted" in rdmactl("plan", *idle).codes
        tally["killed in the transaction" if is_interrupted else "killed outside it"] += 1
        if not is_interrupted:
            self.expect("recovered: nothing is reported as interrupted", self.before, self.after)
            return
        way, command, candidates = self.rng.choice(
            [
                ("revert", ["revert"], [self.before]),
                ("another apply", ["apply", *idle], [self.before, self.after]),
                ("the same apply", self.apply, [self.after]),
            ]
        )
        self.story.append(f"# recovered by {way}")
        result = rdmactl(*command)
        # Undoing may be disruptive where doing was not.
        if result.exit == 1 and "disruptive" in result.codes and ALLOW not in command:
            result = rdmactl(*command, ALLOW)
        if way != "revert" and self.ended_with_an_announced_loss(result):
            candidates.append(self.before)
        else:
            result.require(f"recovered: by {way}", 0)
        self.expect(f"recovered: by {way}", *candidates)
