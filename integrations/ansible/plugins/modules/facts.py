#!/usr/bin/python

DOCUMENTATION = r"""
module: facts
short_description: Gather a host's interfaces and RDMA devices
description: Sets C(ansible_facts.rdmactl) to the output of C(rdmactl status --format json). It needs no root.
author: The rdmactl maintainers
options:
  libraries:
    description: Also load and report libfabric, UCX and URMA.
    type: bool
    default: false
  root:
    description: Read this captured tree in place of the host.
    type: path
  executable:
    description: The rdmactl to run.
    type: path
    default: rdmactl
attributes:
  check_mode: {description: It never changes anything., support: full}
"""

EXAMPLES = r"""
- rdmactl.rdma.facts:
- ansible.builtin.debug:
    msg: "{{ ansible_facts.rdmactl.devices | map(attribute='name') }}"
"""

RETURN = r"""
ansible_facts:
  description: Holds C(rdmactl), with C(interfaces) and C(devices) among its keys.
  type: dict
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.rdmactl.rdma.plugins.module_utils import command


def main() -> None:
    arguments = {"libraries": {"type": "bool", "default": False}, **command.COMMON_ARGUMENTS}
    module = AnsibleModule(arguments, supports_check_mode=True)
    libraries = ["--libraries"] if module.params["libraries"] else []
    code, status = command.run(module, ["status", "--format=json", *libraries, *command.root_option(module)])
    if code != 0:
        module.fail_json(msg=f"rdmactl status exited {code}", rc=code)
    module.exit_json(changed=False, ansible_facts={"rdmactl": status})


if __name__ == "__main__":
    main()
