import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_readmes_loop_runs_and_can_run_again(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
        assert int(re.fullmatch(r"accuracy (\d+)% from 100 labels\n", printed)[1]) > 90


def test_the_table_of_methods_has_every_strategy_with_its_options(service):
    table = (
        (ROOT / "docs/strategies.md")
        .read_text()
        .partition("## Every method")[2]
        .partition("\n## ")[0]
    )
    rows = [
        [re.findall(r"`(\w+)`", cell) for cell in line.split("|")]
        for line in table.splitlines()
        if line.startswith("| `")
    ]
    listed = {name: set(row[5]) for row in rows for name in row[1]}
    assert listed == {name: set(own.options) for name, own in service.strategies().items()}


def test_links_lead_to_files():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
