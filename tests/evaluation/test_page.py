import io
import re

import numpy as np
import pytest
from rich.console import Console
from sklearn.decomposition import PCA

from recsys_meta import train
from recsys_meta.evaluation import plots
from recsys_meta.evaluation.page import page
from recsys_meta.evaluation.tables import comparison_tables
from recsys_meta.evaluation.terminal import comparison_text
from recsys_meta.evaluation.verdicts import comparison_verdict
from recsys_meta.metrics.learning_paths import on_a_plane

HOSTILE = "<script>alert(1)</script> $\\frac$ [bold]"


@pytest.fixture(scope="module")
def stored(comparison):
    """With a label that would break HTML, matplotlib and rich if any of them read it as markup."""
    text = comparison.model_dump_json().replace('"melu":', '"' + HOSTILE.replace("\\", "\\\\") + '":')
    return type(comparison).model_validate_json(text)


def test_the_page_has_every_plot_and_needs_nothing_else(stored):
    html = page("comparison", HOSTILE, stored.model_dump(mode="json"))
    for words in (
        "lower is better",
        "ratings given",
        "predicted chance of a like",
        "epoch kept",
        "Learning paths, from",
        "Path embeddings",
        "mean gates",
        "Rehearsed assignments",
        "Shortcut assignments",
    ):
        assert re.search(f"<text[^>]*>[^<]*{words}", html), words
    assert f"{stored.rows['bias'].metrics['cold']['top_ndcg']:.4f}" in html
    assert "<script" not in html
    assert not re.search(r'src=|href="[^#]|url\([^#]', html)


def test_a_page_for_clicks_has_no_rating_figures(clicks):
    html = page("evaluation", "clicks", train(clicks, "popular").card.report)
    assert "top_ndcg" in html
    assert "rmse" not in html
    assert not re.search(r"\brat(ing|ed)", html)


def test_learning_paths_of_clicks_are_not_coloured_by_a_rating(stored):
    insight = stored.details["ctml:task_width=8"].report.insight
    for plot in plots.paths, plots.inner_workings:
        assert "rating" in plots.draw(plot, insight, True)
        assert "rating" not in plots.draw(plot, insight, False)


def test_a_page_says_which_method_won(stored):
    def verdict(users, rmse):
        changed = stored.model_dump(mode="json") | {"backtest": None}
        for label, row in changed["rows"].items():
            row["metrics"]["all"]["rmse"] = rmse.get(label, 2)
        for detail in changed["details"].values():
            detail["report"]["users"] = dict.fromkeys(["all", "cold", "warm"], users)
        return comparison_verdict(type(stored).model_validate(changed))[0]

    assert verdict(30, {"bias": 0.9, "mf": 0.8}).startswith(
        "mf is best at predicting ratings: rmse 0.8000, against 0.9000 for bias."
    )
    assert "tie, at rmse 0.8000" in verdict(30, {"bias": 0.8, "mf": 0.80001})
    assert "too few" in verdict(29, {"mf": 0.8})


def test_a_verdict_names_who_leads_in_each_group_of_the_backtest(model):
    backtest = {"cut": 0, "users": {"visitor": 30, "returning": 30, "again": 5, "live": 30}}
    backtest["ndcg"] = {"visitor": 0.1, "returning": 0.3, "again": 0.9, "live": 0.3}
    backtest["baselines"] = {"trending": dict.fromkeys(backtest["users"], 0.2)}
    html = page("evaluation", "mine", model.card.report | {"backtest": backtest})
    assert "model leads in returning and live; trending (baseline) leads in visitor." in html


@pytest.mark.parametrize("width", [60, 200])
def test_a_terminal_of_any_width_shows_whole_figures(stored, width):
    console = Console(file=io.StringIO(), width=width)
    console.print(comparison_text(stored))
    text = console.file.getvalue()
    assert "[bold]" in text
    assert "…" not in text
    assert all(f"{figure:.4f}" in text for figure in stored.rows["bias"].metrics["warm"].values())


def test_the_plane_is_that_of_the_principal_components():
    points = np.random.default_rng(0).normal(size=(5, 4, 30))
    expected = PCA(2).fit_transform(points.reshape(20, 30))
    np.testing.assert_allclose(abs(on_a_plane(points)).reshape(20, 2), abs(expected), atol=1e-8)


def test_a_page_explains_the_words_that_it_uses(stored):
    explained = set(re.findall("<dt>(.*?)</dt>", page("comparison", "all", stored.model_dump(mode="json"))))
    assert {"rehearsed", "shortcut", "p_like", "cold", "rmse"} <= explained


def test_a_difference_between_a_few_users_gets_no_star(stored):
    def differences(users):
        changed = stored.model_dump(mode="json")
        for detail in changed["details"].values():
            detail["report"]["users"] = dict.fromkeys(["all", "cold", "warm"], users)
        tables = comparison_tables(type(stored).model_validate(changed))
        [table] = [table for table in tables if table.title.startswith("Difference")]
        return [cell for cells in table.rows.values() for cell in cells]

    assert any(cell.text.startswith("*") for cell in differences(30))
    assert not any(cell.text.startswith("*") or cell.tone for cell in differences(2))
