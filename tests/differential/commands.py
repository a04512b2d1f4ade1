"""Running tools, and reading and writing small files."""

import json
import os
import subprocess


def run(*command, stdin=""):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def batch(lines):
    return "".join(line + "\n" for line in lines)


def queries(tool, lines, *options):
    """The JSON answer to each line, from one process: starting one is most of the cost under emulation."""
    process = run(tool, *options, "-j", "-b", "-", stdin=batch(lines))
    answers, rest = [], process.stdout.lstrip()
    while rest:
        answer, end = json.JSONDecoder().raw_decode(rest)
        answers.append(answer)
        rest = rest[end:].lstrip()
    assert len(answers) == len(lines), f"{tool} gave {len(answers)} answers to {lines}: {process.stderr}"
    return answers


def read(path):
    """A short file's text, or None. This takes a third of the system calls of open()."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        return os.read(descriptor, 4096).decode().strip()
    except OSError:
        return None
    finally:
        os.close(descriptor)


def write(path, value):
    with open(path, "w") as file:
        file.write(str(value))
