"""Users' text stays text, as each format's real reader sees it."""

import csv
import html
import os
import re
import shutil
import subprocess

import markdown_it
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lstm_research.reports.api import report
from lstm_research.reports.render import escaping
from tests.reports.synthetic import AWKWARD, build, from_table, greff_like, save, solving

MARKDOWN = markdown_it.MarkdownIt("commonmark").enable(["table", "strikethrough"])


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@settings(max_examples=300)
@given(st.text(" \n!\"#$%&'()*+-./1:<=>[\\]^_`a{|}~", min_size=1, max_size=12).filter(str.strip))
def test_any_text_is_one_plain_markdown_paragraph(text):
    rendered = MARKDOWN.render(escaping.markdown(text))
    assert html.unescape(re.fullmatch(r"<p>([^<]*)</p>\n", rendered)[1]) == " ".join(text.split())


def test_markdown_rows_keep_their_labels(awkward_report):
    rendered = MARKDOWN.render((awkward_report.folder / "table.md").read_text(encoding="utf-8"))
    labels = [html.unescape(label) for label in re.findall(r"<tr>\n<td[^>]*>(.*)</td>", rendered)]
    assert labels == [*AWKWARD, "Trivial"]
    assert "<script" not in rendered


def test_no_csv_field_is_a_formula(awkward_report):
    paths = [*awkward_report.folder.glob("*.csv"), awkward_report.folder.parent / "runs.csv"]
    fields = {field for path in paths for row in csv.reader(path.read_text("utf-8").splitlines()) for field in row}
    assert {f"'{AWKWARD[2]}", "'=b", "'=Bai & Kolter_2018", AWKWARD[0]} <= fields
    assert not [field for field in fields if re.match(r"[=+@]|-\D", field)]
    assert escaping.spreadsheet(-1.5) == -1.5


def test_the_terminal_shows_markup_and_control_characters_as_text(tmp_path):
    text = str(report(save(tmp_path, from_table({"[red]a:smile:\x1b[2J\nb": [1.0, 2.0]})), figures=False))
    assert "[red]a:smile:[U+001B][2J b " in text
    assert "\x1b" not in text


def typeset(folder, names, packages):
    """The text that pdflatex sets on a page 5.5 inches wide, and its log."""
    lines = [r"\documentclass{article}\textwidth=5.5in\textheight=9in", rf"\usepackage{{{packages}}}\begin{{document}}"]
    lines += [rf"\input{{{name}}}\clearpage" for name in names]
    (folder / "paper.tex").write_text("\n".join([*lines, r"\end{document}"]))
    command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.check_output([program("pdftotext"), "-layout", "paper.pdf", "-"], cwd=folder, encoding="utf-8")
    return text, done.stdout


@pytest.mark.peers
def test_awkward_labels_missing_cells_and_tiny_numbers_compile(awkward_report, tmp_path):
    folder = shutil.copytree(awkward_report.folder, tmp_path / "report")
    text, _ = typeset(folder, ["table", "differences", "details", "importance", "methods"], "booktabs")
    for shown in ("% & # $x", "[first] *b*", "=SUM(A1) --", "<img src=x> &amp;", "[U+6A21]", "×10−7", r"\end{table}"):
        assert shown in text
    text, _ = typeset(folder, ["figures"], "graphicx")
    assert all(part in text for part in AWKWARD[0].split(" ", 1))


@pytest.mark.peers
def test_large_tables_fit_the_page(tmp_path):
    models = [f"Model {number}" for number in range(9)]
    grid = build(
        lambda slot: solving(900 if slot.seed else None), models, grid={"task.lag": list(range(100, 900, 100))}
    )
    made = report([save(tmp_path / "grid", grid), save(tmp_path / "search", greff_like(models, 20))], figures=False)
    text, log = typeset(made.folder, list(made.tables), "booktabs")
    assert text.count("4/5 [28, 99]") == 9 * 8
    assert "Overfull" not in log
    assert "too large" not in log


@pytest.mark.peers
def test_the_page_stands_alone_in_chromium(awkward_report, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    address = (tmp_path / "index.html").as_uri()
    shutil.copy(awkward_report.folder / "index.html", tmp_path)
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    requests, messages = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=os.fspath(program("chromium")), args=flags)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(address)
        assert page.title() == awkward_report.tables["table"].title
        assert page.locator("#table tbody th").all_inner_texts() == [*AWKWARD, "Trivial"]
        assert page.locator("#audit li").all_inner_texts() == list(map(str, awkward_report.audit))
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(list(awkward_report.folder.glob("*.png")))
        assert min(widths) > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()
    assert (requests, messages) == ([address], [])
