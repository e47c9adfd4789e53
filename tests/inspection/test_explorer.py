"""The explorer, in headless Chromium."""

import dataclasses
import math
import shutil

import numpy as np
import pytest

from lstm_research.inspection import explorer, subjects
from lstm_research.inspection.views import view

pytestmark = pytest.mark.peers

HOSTILE = "</script><img src=x onerror=alert(1)>"
MODELS = {
    HOSTILE: {"name": "peephole"},
    "both ways": {"name": "gru", "reset": "before", "bidirectional": True},
    "1997": {"name": "lstm1997", "block_size": 2},
    "mlstm": {"name": "mlstm", "heads": 2, "block": "bare"},
    "slstm": {"name": "slstm", "heads": 2, "block": "bare"},
}
QUIET = "gpu quic background-networking component-update sync"


@pytest.fixture(scope="module")
def views():
    task = {"name": "temporal_order", "length": 20, "eval_examples": 1}
    configs = {label: {"task": task, "model": row | {"hidden": 4, "weight_scale": 1}} for label, row in MODELS.items()}
    return [view(label, subject, "valid", 0) for label, subject in subjects.untrained(configs).items()]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{feature}" for feature in QUIET.split())]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, views, tmp_path):
    file, page, requests, problems = tmp_path / "explorer.html", browser.new_page(), [], []
    file.write_text(explorer.page(views), "utf-8")
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert requests == [file.as_uri()] and not problems


def number(page, name):
    return pytest.approx(float(page.inner_text(f"#{name}")), rel=0.01, abs=1e-3)


def test_stepping_shows_each_units_recorded_values(page, views):
    assert page.inner_text("#about").startswith(HOSTILE) and not page.locator("img").count()
    page.select_option("#unit", "2")
    page.fill("#step", "5")
    page.click("#forward")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    assert page.locator("td.now").all_inner_texts()[:2] == ["7", views[0].labels.inputs[7]]
    for name, values in views[0].layers[0].values.items():
        assert values[7, 3] == number(page, f"now-{name}")
    page.click("#map", position={"x": 2, "y": 2})
    assert (page.input_value("#unit"), page.input_value("#step")) == ("0", "0")


def test_sliders_run_the_cells_equations_and_reset(page, views):
    page.fill("#step", "5")
    for name, value in {"z": "-0.5", "i": "0.5", "f": "0.25", "c′": "-1", "o": "0.75"}.items():
        page.fill(f"[id='set-{name}']", value)
    assert number(page, "result-c") == -0.5 and 0.75 * math.tanh(-0.5) == number(page, "result-h")
    assert page.locator(".formula").all_inner_texts() == ["c = z × i + c′ × f", "h = o × tanh(c)"]
    page.click("#reset")
    assert views[0].layers[0].values["c"][5, 0] == number(page, "result-c")


def test_untouched_sliders_give_the_recorded_output_in_other_cells_and_directions(page, views):
    for model, layer, step in [(1, 0, 0), (1, 1, 4), (2, 0, 9), (4, 0, 0), (4, 0, 9)]:
        page.select_option("#model", index=model)
        page.select_option("#layer", index=layer)
        page.fill("#step", str(step))
        assert views[model].layers[layer].values["h"][step, 0] == number(page, "result-h")
    page.select_option("#model", "mlstm")
    page.select_option("#unit", "3")
    assert views[3].layers[0].values["f"][9, 1] == number(page, "now-f")
    assert not page.locator("#sliders input").count()


def test_values_of_any_names_and_widths_are_shown_for_the_units_that_they_have(browser, views):
    values = {"narrow": np.full((views[0].length, 2), 0.5), "wide": np.full((views[0].length, 7), 0.25)}
    layer = dataclasses.replace(views[0].layers[0], values=values, gates=[], formulas={})
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.set_content(explorer.page([dataclasses.replace(views[0], layers=[layer])]))
    assert page.locator("#charts output").all_inner_texts() == ["0.5", "0.25"]
    page.select_option("#unit", "6")
    page.select_option("#mapped", "narrow")
    assert page.locator("#charts output").all_inner_texts() == ["0.25"]
    page.close()
    assert not problems


def test_a_loss_is_shown_where_it_is_scored_and_called_not_finite_only_if_it_is(browser, views):
    healthy = views[0]
    broken = dataclasses.replace(healthy, losses=np.full(healthy.length, np.nan))
    page = browser.new_page()
    for one, text in [(healthy, f"{healthy.losses[-1]:.3g}"), (broken, "not finite")]:
        page.goto("about:blank")
        page.set_content(explorer.page([one]))
        page.fill("#step", str(one.length - 1))
        assert page.locator("#sequence tr:last-child td").all_inner_texts() == [""] * 10 + [text]
    page.close()
