import json
import sys

import pytest

from shortlist.cli import main


@pytest.fixture
def cli(service, folder, tmp_path, monkeypatch, capsys):
    """Runs a command on the shared server. Returns its JSON, or with `fails` its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, as_json=True):
        flags = ["--data", str(folder), *["--json"] * as_json]
        monkeypatch.setattr(sys, "argv", ["shortlist", *map(str, arguments), *flags])
        if fails:
            with pytest.raises(SystemExit) as stopped:
                main()
            return stopped.value.code
        main()
        printed, run.errors = capsys.readouterr()
        return json.loads(printed) if as_json else printed

    return run
