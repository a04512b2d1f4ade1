"""The part of rdmactl.rdma.apply that runs on the controller, where the config's source is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible_collections.rdmactl.rdma.plugins.module_utils.coercion import CURE, scalars

# Integers that YAML 1.1 reads in base 8 or 60. Once read, nothing tells them from others.
OTHER_BASE = re.compile(r"[-+]?(0[0-7_]+|[1-9][0-9_]*(:[0-5]?[0-9])+)")


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        # Not a class attribute: ansible-core 2.14 resets it in each instance.
        self._supports_async = True
        result = super().run(tmp, task_vars)
        arguments = dict(self._task.args)
        source = arguments.pop("src", None)
        if source is not None:
            if arguments.get("config") is not None:
                raise AnsibleActionFail("give either src or config")
            arguments["config"] = self._read(source)
        elif isinstance(arguments.get("config"), Mapping):
            files = {self._task.get_path().rpartition(":")[0], *map(origin, (task_vars or {}).values())}
            refuse_other_bases(arguments["config"], filter(None, files))
        wrap_async = bool(self._task.async_val) and not self._connection.has_native_async
        result.update(self._execute_module("rdmactl.rdma.apply", arguments, task_vars=task_vars, wrap_async=wrap_async))
        return result

    def _read(self, source: str) -> str:
        # The loader decrypts a vaulted file into a temporary one.
        path = self._loader.get_real_file(self._find_needle("files", source))
        try:
            content = Path(path).read_bytes()
            return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
        except (OSError, UnicodeError) as error:
            raise AnsibleActionFail(f"cannot read {source}: {error}") from error
        finally:
            self._loader.cleanup_tmp_file(path)


def origin(variable: Any) -> str | None:
    """The file that a mapping was read from, as ansible-core records it before and since 2.19."""
    if not isinstance(variable, dict):
        return None
    tags = getattr(variable, "_ansible_tags_mapping", {}).values()
    paths = [tag.path for tag in tags if hasattr(tag, "path")]
    return (paths or getattr(variable, "ansible_pos", None) or [None])[0]


def refuse_other_bases(config: Mapping[str, Any], files: Iterable[str]) -> None:
    numbers = {(path[-1], value): path for path, value in scalars(config) if isinstance(value, int)}
    for file in files:
        try:
            tree = yaml.compose(Path(file).read_text(encoding="utf-8"), Loader=yaml.SafeLoader)
        except (OSError, UnicodeError, yaml.YAMLError):
            continue
        for key, node in plain_scalars(tree, "", set()):
            if not OTHER_BASE.fullmatch(node.value):
                continue
            number = yaml.safe_load(node.value)
            if (key, number) in numbers and node.value.lstrip("0") != str(number).lstrip("0"):
                place, line = ".".join(numbers[key, number]), node.start_mark.line + 1
                raise AnsibleActionFail(f"{place}: Ansible read {node.value} ({file}:{line}) as {number}; {CURE}")


def plain_scalars(node: Any, key: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if isinstance(node, yaml.ScalarNode):
        if not node.style:
            yield key, node
    elif node is not None and id(node) not in seen:
        seen.add(id(node))
        for item in node.value:
            inner_key, inner = (str(item[0].value), item[1]) if isinstance(item, tuple) else (key, item)
            yield from plain_scalars(inner, inner_key, seen)
