"""Every figure that a study's data allow, as files."""

import base64
import itertools
from typing import NamedTuple

from lstm_research.reports.analysis.comparison import Verdicts
from lstm_research.reports.analysis.importance import Importances
from lstm_research.reports.analysis.results import Results
from lstm_research.reports.figures import options, progress, scores
from lstm_research.reports.render import style


class Saved(NamedTuple):
    """A figure as the content of its PDF and PNG files."""

    name: str
    caption: str
    wide: bool
    """Whether it spans the page, and not one column."""
    files: dict[str, bytes]

    @property
    def embedded(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.files[f"{self.name}.png"]).decode()


def draw_all(results: Results, verdicts: Verdicts, importances: Importances) -> list[Saved]:
    drawings = itertools.chain(
        scores.against_grid(results),
        scores.box_plots(results, verdicts),
        progress.learning_curves(results),
        scores.against_length(results),
        scores.against_cost(results),
        progress.search_curves(results),
        options.option_effects(results, importances),
    )
    saved = []
    with style.paper():
        for name, figure, caption in drawings:
            if results.partial:
                figure.suptitle(results.partial, size=6, color=style.GREY)
            wide = figure.get_figwidth() > style.COLUMN_WIDTH
            saved.append(Saved(name, f"{results.partial} {caption}".strip(), wide, style.files(figure, name)))
    return saved
