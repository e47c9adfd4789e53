import matplotlib as mpl
import numpy as np
import pytest
from scipy import stats

from lstm_research.records.run import Evaluation
from lstm_research.reports.analysis import importance
from lstm_research.reports.analysis.comparison import judge
from lstm_research.reports.figures import options, progress, scores
from lstm_research.reports.figures.gallery import draw_all
from lstm_research.reports.render import style
from tests.reports.synthetic import LR, build, from_table, record, results_of, solving


def lines(drawing, panel=0):
    return {line.get_gid(): line for line in drawing.figure.axes[panel].get_lines()}


def test_every_figure_comes_as_pdf_and_png(awkward_report):
    names = {"score-by-lag", "boxes", "boxes-all-trials", "curves", "length", "parameters", "time", "expected-best"}
    names |= {"marginals", "interactions"}
    for suffix in ("pdf", "png"):
        assert {path.stem for path in awkward_report.folder.glob(f"*.{suffix}")} == names
    assert not any(b"/Type3" in path.read_bytes() for path in awkward_report.folder.glob("*.pdf"))


def test_neighbouring_lengths_are_pooled():
    by_length = {"accuracy": {length: length % 2 for length in range(1, 33)}}
    (drawing,) = scores.against_length(results_of(from_table({"A": [solving(100, test_by_length=by_length)] * 2})))
    line = lines(drawing)["model0"]
    assert line.get_xydata().tolist() == [[start + 0.5, 0.5] for start in range(1, 33, 2)]


def test_scores_against_lag_are_the_tables_and_a_model_keeps_its_colour():
    def outcome(slot):
        lag = slot.values["task.lag"]
        return None if (slot.model, lag) == ("A", 500) else solving(100 if slot.seed < 500 / lag else None)

    results = results_of(build(outcome, grid={"task.lag": [500, 100, 250]}))
    solved, score = scores.against_grid(results)
    assert lines(solved)["model1"].get_ydata() == pytest.approx([100, 40, 20])
    assert lines(score)["model0"].get_ydata() == pytest.approx([0.995, 0.476, np.nan], nan_ok=True)
    (curves,) = progress.learning_curves(results)
    assert "model0" not in lines(curves)
    assert lines(curves)["model1"].get_color() == lines(score)["model1"].get_color() == style.line(1)["color"]


def test_the_band_of_a_curve_is_the_t_interval():
    sample = [8.0, 8.2, 8.7]
    (curves,) = progress.learning_curves(results_of(from_table({"A": sample})))
    x, y = curves.figure.axes[0].collections[0].get_paths()[0].vertices.T
    interval = stats.ttest_1samp(sample, 0).confidence_interval()
    assert (y[x == 1000].min(), y[x == 1000].max()) == pytest.approx(tuple(interval), abs=1e-3)


def test_a_diverged_run_stays_in_the_curve_at_its_best_checkpoint():
    losses = {0: 9.0, 10: 3.0, 20: 5.0, 30: 1e30}
    history = [Evaluation(step=step, train_loss=None, valid={"loss": loss}) for step, loss in losses.items()]
    run = record("a", 3.0, status="diverged", history=history)
    assert progress.curve(run, np.array([0, 10, 20, 30, 99.0])).tolist() == [9, 3, 5, 3, 3]


@pytest.mark.parametrize("far", [60, -60])
def test_one_models_failures_do_not_flatten_the_others_but_its_successes_stay_in_view(far):
    def outcome(slot):
        rate = slot.values["train.lr"]
        return far if slot.model == "C" and rate > 0.01 else 8 - np.log10(rate)

    results = results_of(build(outcome, "ABC", search={"trials": 40, "protocol": "greff", "space": LR}))
    _, boxes = scores.box_plots(results, {column: judge(column) for column in results.columns})
    (marginals,) = options.option_effects(results, importance.of_searches(results))
    cut, axes = far > 0, boxes.figure.axes[0]
    for low, high in (axes.get_xlim(), marginals.figure.axes[0].get_ylim()):
        assert (low < far < high) != cut
        assert low < 9.5 < 11.5 < high
    assert [label.get_text() for label in axes.get_yticklabels()] == ["A", "B", "C" + " (cut off)" * cut]
    assert ("cuts off C" in marginals.caption) == cut


def test_a_box_spans_the_quartiles_and_its_whiskers_reach_even_an_outlier():
    results = results_of(from_table({"A": [1.0, 2.0, 3.0, 4.0, 20.0]}))
    (drawing,) = scores.box_plots(results, {column: judge(column) for column in results.columns})
    axes = drawing.figure.axes[0]
    assert set(axes.patches[0].get_path().vertices[:, 0]) == {2, 4}
    assert {(2, 1), (4, 20), (3, 3)} <= {tuple(np.ravel(line.get_xdata())) for line in axes.get_lines()}


def test_the_search_curve_runs_from_the_mean_trial_to_the_best():
    (drawing,) = progress.search_curves(results_of(build(lambda slot: slot.trial, search={"trials": 5, "space": LR})))
    assert lines(drawing)["model0"].get_ydata()[[0, -1]] == pytest.approx([2, 0])


@pytest.mark.parametrize("outcome", [{"score": None}, {"score": 0.0, "history": []}])
def test_degenerate_runs_are_drawn_the_same_whatever_the_users_settings(outcome):
    results = results_of(from_table({"A": [outcome]}))
    verdicts = {column: judge(column) for column in results.columns}
    first = draw_all(results, verdicts, {})
    with mpl.rc_context({"font.size": 30, "text.usetex": True}):
        assert draw_all(results, verdicts, {}) == first != []
        assert mpl.rcParams["font.size"] == 30
