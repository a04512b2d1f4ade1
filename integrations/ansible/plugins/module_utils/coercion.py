"""Finding values that Ansible's YAML 1.1 reader may have changed, going by their type."""

from typing import Any, Iterator

CURE = "quote it, or pass the whole config as text (`config: |`)"
# YAML 1.1 reads digits with colons as a number in base 60.
IDENTIFIERS = {"mac", "src-mac", "dst-mac", "guid", "pci"}
# Below these, keys are the user's and values are passed on as they were typed.
VERBATIM = {"settings", "parameters", "sysctl"}


def scalars(value: Any, path: "tuple[str, ...]" = ()) -> "Iterator[tuple[tuple[str, ...], Any]]":
    """Each scalar, with the keys above it. The items of a list have the list's keys."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from scalars(inner, (*path, str(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from scalars(inner, path)
    else:
        yield path, value


def boolean_fields(schema: Any) -> "set[str]":
    return {
        path[-2] for path, value in scalars(schema) if value == "boolean" and path[-3:-2] == ("properties",)
    }


def suspects(config: "dict[str, Any]", booleans: "set[str]") -> Iterator[str]:
    for path, value in scalars(config):
        fields = [key.lower().replace("_", "-") for key in path]
        place = ".".join(path)
        if fields[0].startswith("x-"):
            continue
        if {"true", "false"} & set(fields):
            yield f"{place}: Ansible read a key such as `on` or `no` as a boolean"
        elif isinstance(value, bool):
            if fields[-1] not in booleans or VERBATIM & set(fields[:-1]):
                yield f"{place}: Ansible read a word such as `on` or `no` as {str(value).lower()}"
        elif isinstance(value, float):
            yield f"{place}: Ansible read it as the number {value}, as it reads 1.20 as 1.2"
        elif isinstance(value, int) and fields[-1] in IDENTIFIERS:
            yield f"{place}: Ansible read it as the number {value}"
