"""Reads queries out of the dashboards' JSON, and fills in variables the way Grafana does."""

import json
import re

from tests.support.shared import CHECKOUT

DASHBOARDS = {
    path.stem: json.loads(path.read_text())
    for path in sorted((CHECKOUT / "deploy/grafana/dashboards").glob("*.json"))
}
RANGES = {"__rate_interval": "5s", "__interval": "1s", "__range": "5m"}
RANGES |= {"__rate_interval_ms": "5000", "__range_s": "300"}


class Pattern(str):
    """A variable's custom value for All, which Grafana does not escape."""


def queries_in(dashboard):
    """(where, query, whether it is instant) for panels and annotations."""
    for panel in dashboard["panels"]:
        for target in panel.get("targets", []):
            yield f"{panel['title']} {target['refId']}", target["expr"], target["instant"]
    for annotation in dashboard["annotations"].get("list", []):
        yield annotation["name"], annotation["expr"], False


def filled(query, values):
    def value(match):
        text = (RANGES | values)[match[1] or match[3]]
        if match[2] and not isinstance(text, Pattern):
            return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", text)
        return text

    return re.sub(r"\$\{(\w+)(:regex)?\}|\$(\w+)", value, query)


def options_of(variable, values, prometheus):
    query = filled(variable["query"], values)
    if match := re.fullmatch(r"label_values\((.+), (\w+)\)", query):
        return sorted({labels[match[2]] for labels, _ in prometheus.query(match[1]) if match[2] in labels})
    lines = [
        "{" + ",".join(f'{name}="{text}"' for name, text in labels.items()) + f"}} {value:g} 1700000000000"
        for labels, value in prometheus.query(re.fullmatch(r"query_result\((.+)\)", query)[1])
    ]
    return sorted(re.search(variable["regex"].strip("/"), line)[1] for line in lines)


def choose(dashboard, prometheus, **choices):
    """The variables' values once a user has picked these from the lists. Every list must offer something."""
    values = {}
    for variable in dashboard["templating"]["list"]:
        name = variable["name"]
        if variable["type"] == "textbox":
            values[name] = variable["query"]
        elif variable["type"] == "query":
            options = options_of(variable, values, prometheus)
            assert options, f"no options for {name}"
            if name in choices:
                assert choices[name] in options
            default = Pattern(variable["allValue"]) if variable.get("includeAll") else options[0]
            values[name] = choices.get(name, default)
    return values
