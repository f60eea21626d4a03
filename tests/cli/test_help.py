"""The command line explains itself: grouped commands, examples, help for flags, and completion."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import argcomplete
import pytest

from shortlist.cli.parser import parse
from shortlist_server.config import parse_settings

PAGE = (Path(__file__).parents[2] / "docs/command-line.md").read_text()
TASKS = {
    re.search(r"\w[\w ]*", task)[0]: re.findall(r"`([a-z-]+)`", commands)
    for task, commands in re.findall(
        r"^\| (.+) \| (.+) \|$", PAGE.partition("| To | Commands |")[2].partition("\n\n")[0], re.M
    )
}
COMMANDS = [name for names in TASKS.values() for name in names]
PARSED_HERE = [name for name in COMMANDS if name != "serve"]  # the server parses that one


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(*words):
        with pytest.raises(SystemExit) as stopped:
            parse([*words, "--help"])
        assert stopped.value.code == 0
        return capsys.readouterr().out

    return printed


def test_the_help_groups_the_commands_as_the_docs_do(help_of):
    text = help_of()
    groups = re.findall(r"^([A-Z].*):\n((?:  .+\n)+)", text, re.M)
    listed = [(task, re.findall(r"^  (\S+) +\w", lines, re.M)) for task, lines in groups]
    assert listed == list(TASKS.items())
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("name", PARSED_HERE)
def test_a_commands_help_ends_with_an_example_that_parses(help_of, name):
    lines = help_of(name).partition("\nexample:\n")[2].splitlines()
    examples = [shlex.split(line) for line in lines]
    assert {words[0] for words in examples} == {"shortlist"}
    assert name in [parse(words[1:]).command for words in examples]


def test_the_servers_help_ends_with_an_example_that_parses(capsys):
    with pytest.raises(SystemExit):
        parse_settings(["--help"], {})
    words = capsys.readouterr().out.partition("Example:")[2].split()
    assert words[:2] == ["shortlist", "serve"]
    assert parse_settings(words[2:], {}).data == Path("data")


@pytest.mark.parametrize("name", PARSED_HERE)
def test_every_flag_has_help(help_of, name):
    sections = help_of(name).partition("\nexample:\n")[0].partition("\n\n")[2]
    entries = re.findall(r"^  \S.*(?:\n {3,}.*)*", sections, re.M)
    assert entries
    assert [entry for entry in entries if not re.search(r"\S\s{2,}\S", entry)] == []


def completions(line, folder):
    """What bash offers after `line`, once it has the code that the documented setup prints."""
    words = line.split(" ")
    script = f"""
        {argcomplete.shellcode(["shortlist"])}
        COMP_LINE={shlex.quote(line)} COMP_POINT={len(line)} COMP_TYPE=9
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        function=$(complete -p shortlist | sed -E 's/.*-F (\\S+).*/\\1/')
        $function shortlist
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", "-c", script], cwd=folder, env=environment)
    return set(printed.decode().split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("shortlist ", {*COMMANDS, "-h", "--help"}),
        ("shortlist del", {"delete", "delete-model", "delete-pool"}),
        ("shortlist select tickets --s", {"--size", "--strategy", "--seed", "--server"}),
        ("shortlist samples tickets --state p", {"pending"}),
        ("shortlist label tickets ba", {"batch-1.csv"}),
    ],
)
def test_a_shell_completes_commands_flags_and_values(tmp_path, line, expected):
    (tmp_path / "batch-1.csv").touch()
    assert completions(line, tmp_path) == expected
    assert os.listdir(tmp_path) == ["batch-1.csv"]


def test_the_help_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "shortlist", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +([\w.]+)$", report, re.M))
    assert "shortlist" in loaded
    assert not loaded & {"argcomplete", "jinja2", "matplotlib", "openpyxl", "sklearn", "torch"}
    assert not loaded & {"pyarrow.compute", "pyarrow.parquet"}
