"""The drop-down lists at the top of a dashboard."""

from grafana_foundation_sdk.builders.dashboard import QueryVariable
from grafana_foundation_sdk.models.dashboard import (
    VariableHide,
    VariableOption,
    VariableRefresh,
    VariableSort,
)

from .panels import PROMETHEUS
from .queries import Scope, chosen, naming_unset


def _variable(name: str, query: str) -> QueryVariable:
    return (
        QueryVariable(name)
        .label(name.removesuffix("_name").capitalize())
        .datasource(PROMETHEUS)
        .query(query)
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
    )


def one_of(label: str, scope: Scope, metric: str = "runs_total") -> QueryVariable:
    return _variable(label, f"label_values({scope.series(metric)}, {label})")


def any_of(label: str, scope: Scope, metric: str = "runs_total") -> QueryVariable:
    """All of them at first, which includes series that lack the label."""
    everything = VariableOption(text="All", value="$__all")
    return one_of(label, scope, metric).multi(True).include_all(True).all_value(".*").current(everything)


def one_or_unset(label: str, scope: Scope) -> list[QueryVariable]:
    """The two variables that `chosen_or_unset` reads."""

    def seen(among: Scope) -> str:
        # Every status starts at zero, so one of the four finds every agent.
        runs = among.where('status="ok"').series("runs_total")
        return f"last_over_time({runs}[$__range])"

    values = f"query_result(group by ({label}) ({naming_unset(seen(scope), label)}))"
    is_set = f"query_result(group({seen(scope.where(chosen(label)))}) or vector(0))"
    return [
        _variable(label, values).regex('/="(.*)"}/'),
        _variable(f"has_{label}", is_set).regex("/} ([01]) /").hide(VariableHide.HIDE_VARIABLE),
    ]


def web_address() -> QueryVariable:
    return one_of("url", Scope(), "info").hide(VariableHide.HIDE_VARIABLE)
