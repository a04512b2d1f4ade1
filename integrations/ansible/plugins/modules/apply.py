#!/usr/bin/python

DOCUMENTATION = r"""
module: apply
short_description: Make a host's RDMA stack match an rdmactl config
description:
  - Runs C(rdmactl apply), or C(rdmactl plan) in check mode. A failed apply leaves the host as it was.
  - Check mode fails where the apply would be refused.
author: The rdmactl maintainers
options:
  config:
    description:
      - The config, as text or as a mapping. Text reaches rdmactl as it was typed.
      - In a mapping, a value that YAML 1.1 may have changed (C(1.20), C(on), C(010), an all-digit MAC) fails the task.
    type: raw
  src:
    description: A config file on the controller, in place of I(config). It is not templated.
    type: path
  paths:
    description: Config files or folders on the managed host. I(config) or I(src) is merged over them.
    type: list
    elements: path
    default: []
  only:
    description: Only these kinds or resources, as C(KIND) or C(KIND/NAME).
    type: list
    elements: str
    default: []
  exclude:
    description: Leave out these kinds or resources.
    type: list
    elements: str
    default: []
  prune:
    description: Also delete what the config's owner created and no longer declares.
    type: bool
    default: false
  allow_disruption:
    description: Also run actions that cut off programs or connections, or that cannot be undone.
    type: bool
    default: false
  fail_on_unmet:
    description: Fail when the host has converged but an C(expect) does not hold. Otherwise that is a warning.
    type: bool
    default: true
  wait:
    description: How long to wait for interfaces, ports and GIDs, such as C(60s).
    type: str
  confirm_within:
    description: Undo the apply unless C(rdmactl confirm) comes within this time.
    type: str
  lock_timeout:
    description: How long to wait for another rdmactl that is changing the host.
    type: str
  root:
    description: Plan against this captured tree. Only for check mode.
    type: path
  executable:
    description: The rdmactl to run.
    type: path
    default: rdmactl
attributes:
  async: {description: Can run in the background., support: full}
  check_mode: {description: Plans and changes nothing., support: full}
  diff_mode: {description: Shows each field and file that changes., support: full}
"""

EXAMPLES = r"""
- name: Soft-RoCE on eth0, also after a reboot
  become: true
  rdmactl.rdma.apply:
    config: |
      persist: true
      devices:
        rxe0: {type: rxe, netdev: eth0, mtu: 4096}
"""

RETURN = r"""
status: {description: "C(in_sync), C(drifted), C(unknown) or C(failed).", type: str, returned: when rdmactl ran}
actions: {description: The actions of rdmactl's JSON result., type: list, returned: when rdmactl ran}
findings: {description: The findings of rdmactl's JSON result., type: list, returned: when rdmactl ran}
reboot_required: {description: Whether a setting waits for a reboot., type: bool, returned: when rdmactl ran}
rc: {description: rdmactl's exit code., type: int, returned: when rdmactl ran}
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.rdmactl.rdma.plugins.module_utils import coercion, command

ARGUMENTS: "dict[str, dict[str, Any]]" = {
    "config": {"type": "raw"},
    "src": {"type": "path"},
    "paths": {"type": "list", "elements": "path", "default": []},
    "only": {"type": "list", "elements": "str", "default": []},
    "exclude": {"type": "list", "elements": "str", "default": []},
    "prune": {"type": "bool", "default": False},
    "allow_disruption": {"type": "bool", "default": False},
    "fail_on_unmet": {"type": "bool", "default": True},
    "wait": {"type": "str"},
    "confirm_within": {"type": "str"},
    "lock_timeout": {"type": "str"},
    **command.COMMON_ARGUMENTS,
}
UNMET = 2


def config_text(module: AnsibleModule) -> "str | None":
    config = module.params["config"]
    if config is None or isinstance(config, str):
        return config
    if not isinstance(config, dict):
        module.fail_json(msg="config must be text or a mapping")
    _, schema = command.run(module, ["schema", "config"])
    suspects = list(coercion.suspects(config, coercion.boolean_fields(schema)))
    if suspects:
        module.fail_json(msg="\n".join(f"{suspect}; {coercion.CURE}" for suspect in suspects))
    return json.dumps(config, indent=1, ensure_ascii=False)


def command_line(module: AnsibleModule, has_text: bool) -> "list[str]":
    options = module.params
    line = ["plan", *command.root_option(module)] if module.check_mode else ["apply", "--yes"]
    line += ["--format=json", *(f"--{name}={selection}" for name in ("only", "exclude") for selection in options[name])]
    line += [f"--file={path}" for path in options["paths"] + ["-"] * has_text]
    names = ["prune", "wait"] + ([] if module.check_mode else ["allow_disruption", "confirm_within", "lock_timeout"])
    for name in filter(options.get, names):
        flag = "--" + name.replace("_", "-")
        line.append(flag if options[name] is True else f"{flag}={options[name]}")
    return line


def describe(finding: "dict[str, Any]") -> str:
    source = finding.get("source")
    place = f"{source['file']}:{source['line']}: " if source else ""
    hint = f"; {finding['hint']}" if finding.get("hint") else ""
    return f"{place}{finding['message']}{hint} [{finding['code']}]"


def difference(action: "dict[str, Any]") -> "dict[str, str]":
    if action.get("diff"):
        return {"prepared": action["diff"]}
    existence = {"before": action["operation"] != "create", "after": action["operation"] != "delete"}
    shown = {}
    for side, exists in existence.items():
        fields = [f"{change['field']}: {json.dumps(change[side])}\n" for change in action["changes"]]
        shown[side] = ("".join(fields) or "present\n") if exists else ""
        shown[f"{side}_header"] = action["resource"]
    return shown


def main() -> None:
    module = AnsibleModule(ARGUMENTS, supports_check_mode=True)
    options = module.params
    if options["root"] and not module.check_mode:
        module.fail_json(msg="root names a captured tree, which only check mode can use")
    if options["config"] is None and not options["paths"]:
        module.fail_json(msg="give config, src or paths")
    text = config_text(module)
    # Without input of its own, rdmactl would wait for the module's.
    code, document = command.run(module, command_line(module, text is not None), text or "\n")

    actions, findings = document["actions"], document["findings"]
    fatal = {"error", "blocker", "unknown"}
    # A plan's actions may yet meet the expectation.
    if options["fail_on_unmet"] and not (module.check_mode and actions):
        fatal.add("unmet")
    # Health that cannot be read stops no apply.
    failures = [own for own in findings if own["severity"] in fatal and own["code"] != "health-unknown"]
    problems = [describe(finding) for finding in failures]
    if module.check_mode and not options["allow_disruption"]:
        problems += [
            f"{action['resource']}: {reason}; this needs allow_disruption [disruptive]"
            for action in actions
            for reason in action.get("disruptions", [])
        ]
    for finding in findings:
        if finding not in failures:
            module.warn(describe(finding))

    has_failed = bool(problems) or code not in (0, UNMET)
    result = {key: document[key] for key in ("status", "actions", "findings", "reboot_required")}
    result.update(rc=code, changed=bool(actions) and not has_failed if module.check_mode else document["changed"])
    if module._diff:
        result["diff"] = [difference(action) for action in actions if action["outcome"] in ("planned", "done")]
    if has_failed:
        module.fail_json(msg="\n".join(problems) or f"rdmactl exited {code}", **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
