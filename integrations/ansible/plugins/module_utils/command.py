"""Running rdmactl on the managed host.

What runs there must suit RHEL 8's Python 3.6, so type hints that it cannot evaluate are quoted.
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

COMMON_ARGUMENTS = {"executable": {"type": "path", "default": "rdmactl"}, "root": {"type": "path"}}


def run(module: AnsibleModule, arguments: "list[str]", stdin: "str | None" = None) -> "tuple[int, dict[str, Any]]":
    """Gives the exit code and the JSON that was printed. Fails the task if there is none."""
    name = module.params["executable"]
    program = name if "/" in name else module.get_bin_path(name, opt_dirs=["/usr/local/bin"])
    if not program:
        module.fail_json(msg=f"{name} is not installed; the role rdmactl.rdma.host installs it")
    code, stdout, stderr = module.run_command([program, *arguments], data=stdin, expand_user_and_vars=False)
    try:
        document = json.loads(stdout)
    except ValueError:
        module.fail_json(msg=stderr.strip() or f"rdmactl exited {code} with no result", rc=code)
    return code, document


def root_option(module: AnsibleModule) -> "list[str]":
    return [f"--root={module.params['root']}"] if module.params["root"] else []
