"""Every example runs, draws its picture, and makes the point that it is there to make."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.slow

POINTS = {
    "error_against_members": lambda v: v["parts"].floor < v["parts"].variance / 5,
    "error_estimates": lambda v: (
        v["e"].apparent < v["e"].point632 < v["e"].point632plus < v["e"].loo_bootstrap
    ),
    "repeated_measurements": lambda v: v["forest"].oob_score_ < 0,
    "shipments": lambda v: list(v["model"].oob_votes_) == [55, 57, 62, 49, 55, 59, 51, 61],
    "stable_and_unstable": lambda v: abs(v["bagged"].score(v["X_test"], v["y_test"]) - v["alone"]) < 0.03,
    "worth_the_cost": lambda v: {"better", "worse"} < {each.verdict for each in v["report"].contrasts},
}


def test_the_readme_command(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["forest"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "forest.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Out-of-bag score 0.9" in printed
    assert re.findall(r"^ +(\w+) .* significant$", printed, re.M) == ["carrier", "town", "placed"]


@pytest.mark.parametrize("name", POINTS)
def test_example(name, tmp_path, monkeypatch):
    picture = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", [name, str(picture)])
    plt.switch_backend("agg")
    variables = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    plt.close("all")
    assert picture.stat().st_size > 10_000
    assert POINTS[name](variables)
