"""The commands behind the documented figures keep up with the product."""

import importlib
import pkgutil

import pytest

import benchmarks
from benchmarks.scorers import not_passing
from spangauge.config.scorers import default_scorers

MODULES = [each.name for each in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_imports(name):
    assert importlib.import_module(name).__name__ == name


def test_the_scorers_benchmark_gives_every_default_scorer_work():
    assert not_passing([entry.build() for entry in default_scorers()]) == []
