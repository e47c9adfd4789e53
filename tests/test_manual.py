"""The manual's examples, a page at a time, in a folder that holds only the files that a reader would bring."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import own_files

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHORT_TRAINING = """
lstm-research() {
    case $1 in train | sweep) set -- "$@" --train.steps=3 ;; esac
    command lstm-research "$@"
}
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def bring_files(folder, page):
    shutil.copytree(ROOT / "examples", folder / "examples")
    river = own_files.rivers(500).query("site == 'Aare'").drop(columns="site")
    own_files.write_table(folder / "river.csv", river[:400])
    own_files.write_table(folder / "latest.csv", river[300:])
    own_files.write_table(folder / "reviews.csv", own_files.reviews())
    own_files.write_arrays(folder / "clips.npz", **own_files.features())
    (folder / "book.txt").write_text("ROMEO:\nIs the day so young?\n" * 1000)
    for text in blocks(page, "yaml"):
        if named := re.match(r"# (\w+\.yaml)\n", text):
            (folder / named[1]).write_text(text, "utf-8")


@pytest.mark.manual
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    bring_files(tmp_path, page)
    (tmp_path / "page.sh").write_text("\n".join([SHORT_TRAINING, *blocks(page, "sh")]), "utf-8")
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    # As a reader's shell would be, without the suite's own settings for JAX.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in (["bash", "-ex", "page.sh"], [sys.executable, "page.py"]):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("results/**/README.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for link in re.findall(r"(?:\]\(|src=\")(?!https?:)([^)\"]+)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            shown = re.sub(r"\]\(.*?\)", "", target.read_text("utf-8"))  # an anchor has a link's text, not its address
            headings = re.findall(r"^#+ (.*)", shown, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], link
