"""What a plan announces, to hold against what then happens."""

import ipaddress
import json
import re

from hosts import MULTIPATH
from witness import differing

# The kinds of fact that a plan names by their address or destination, which is the third part of their key.
BY_ADDRESS = ("address", "route", "neighbour")
# A plan's word for a field of a VF, and ip's.
VF_FIELDS = {"vlan-id": "vlan_list", "spoof-check": "spoofchk", "trust": "trust", "link-state": "link_state"}


def words_of(value):
    words = re.findall(r"[\w.:]+(?:/\d+)?", json.dumps(value))
    # ip shows the route to one host without its prefix length.
    return {*words, *(re.sub(r"[.:]+$|/(32|128)$", "", word) for word in words)}


class Plan:
    def __init__(self, actions):
        self.actions = actions
        self.is_disruptive = any(action["disruptive"] for action in actions)
        self.irreversible = [sentence for action in actions for sentence in action.get("irreversible", [])]
        self.stale_ipv6_mtus = re.findall(r"the IPv6 MTU of (\S+) is above", json.dumps(actions))
        self.words = words_of(actions)
        changes = (change for action in actions for change in action["changes"])
        self.names = {change["before"]: change["after"] for change in changes if change["field"] == "name"}
        # No plan knows the names of the VFs and representors that it brings.
        self.adds_functions = bool({"sriov.vfs", "eswitch"} & self.words)
        self.ends_following = bool(self.noted(r"does not make (\S+) follow the MTU"))
        self.first_carriers = self.noted(r"the link-local address that (\S+) may get")
        self.stale_macs = self.noted(r"the MAC address that (\S+) may take")
        self.starts_ipv6 = self.noted(r"does not stop IPv6 on (\S+) once")

    def noted(self, pattern):
        return set(re.findall(pattern, "\n".join(note for action in self.actions for note in action.get("notes", []))))

    def unguarded(self):
        """The actions that cannot be undone, and yet would run without --allow-disruption."""
        return [str(action) for action in self.actions if action.get("irreversible") and not action["disruptive"]]

    def excuses(self, key, expected, found):
        """The only excuse for a difference after an undo is that the plan announced it."""
        return self.leaves(key, expected, found) or self.cannot_restore(key, expected, found)

    def leaves(self, key, expected, found):
        """Whether it is a side effect that, by a note, stays."""
        key = self.renamed(key)
        if key[0] == "link" and key[1] in self.stale_macs:
            return found == {**(expected or {}), "address": "its parent's"}
        own = [[("sysctl", f"net/ipv6/conf/{name}"), ("link-local", name)] for name in self.starts_ipv6]
        own.append([("link-local", name) for name in self.first_carriers])
        return not expected and any(key in keys for keys in own)

    def cannot_restore(self, key, expected, found):
        keys = [key, self.renamed(key)]
        has_stale_mtu = any(("sysctl", f"net/ipv6/conf/{name}") in keys for name in self.stale_ipv6_mtus)
        if has_stale_mtu and differing(expected or {}, found or {}) == ["mtu"]:
            return True
        if key[0] == "vf" and len(key) == 3:
            lists = re.findall(rf"what {key[1]} sets only in legacy mode \((.*?)\)", " ".join(self.irreversible))
            named = " ".join(own for own in "; ".join(lists).split("; ") if own.endswith(f" on VF {key[2]}"))
            lost = {field for word, field in VF_FIELDS.items() if word in named}
            return set(differing(expected or {}, found or {})) <= lost
        return any(map(self.announces_loss_of, keys))

    def renamed(self, key):
        return tuple(self.names.get(part, part) for part in key)

    def announces_loss_of(self, key):
        for name in re.findall(r"IPv6 on (\S+),", " ".join(self.irreversible)):
            is_its_ipv6 = key[0] in BY_ADDRESS and key[1] == name and ":" in key[2]
            if is_its_ipv6 or key in [("sysctl", f"net/ipv6/conf/{name}"), ("link-local", name)]:
                return True

        for first, name in re.findall(r"(\S+) as the primary address of (\S+),", " ".join(self.irreversible)):
            if key[:3] == ("prefix-route", name, str(ipaddress.ip_interface(first).network)):
                return True

        def names_it(sentence):
            # A route with several hops has no interface, and the kernel may leave one hop as a route of its own.
            words = words_of(sentence)
            is_of_several = sentence.count(" via ") > 1
            return str(key[2]) in words and (key[1] in words or (is_of_several and key[2] in MULTIPATH))

        return key[0] in (*BY_ADDRESS, "nexthop") and any(map(names_it, self.irreversible))

    def surprises(self, before, after):
        """The keys of what changed or went without a word."""
        before = {self.renamed(key): value for key, value in before.items()}

        def is_told(key):
            if key[0] == "link":
                old, new = before.get(key, {}), after.get(key, {})
                is_same = all(old.get(field) == new.get(field) for field in ("mtu", "up"))
                return is_same or key[1] in self.words or (not old and self.adds_functions)
            if key[0] in ("address", "route") and key not in after:
                return key[2] in self.words
            return key[0] != "filter"

        return [key for key in differing(before, after) if not is_told(key)]
