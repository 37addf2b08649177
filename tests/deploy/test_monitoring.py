"""What the alert rules and the dashboard say when nodes are down, and so report nothing."""

import json

import pytest
import yaml

from deploy.containers import DEPLOY, run
from support import need_tool

PANELS = json.loads((DEPLOY / "monitoring/grafana.json").read_text())["panels"]
NO_LEADER = 'count(ALERTS{alertname="WarrenHasNoLeader", alertstate="firing"}) or vector(0)'


@pytest.mark.parametrize(
    ("nodes", "serving", "alerts"),
    [("leads serves down", 2, 0), ("waits down down", 0, 1), ("down down down", 0, 1)],
)
def test_an_outage_shows(tmp_path, nodes, serving, alerts):
    series = []
    for instance, state in enumerate(nodes.split()):
        values = {"up": state != "down"}
        if state != "down":
            values |= {"warren_ready": state != "waits", "warren_leader": state == "leads"}
        for name, value in values.items():
            series.append({"series": f'{name}{{job="warren", instance="{instance}"}}', "values": f"{value:d}x3"})
    (panel,) = (panel for panel in PANELS if panel["title"] == "Nodes serving")
    expected = {panel["targets"][0]["expr"].replace("$job", "warren"): serving, NO_LEADER: alerts}
    checks = [{"expr": expr, "eval_time": "2m", "exp_samples": [{"value": value}]} for expr, value in expected.items()]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    path = tmp_path / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(DEPLOY / "monitoring/alerts.yml")], "tests": [test]}))
    run(need_tool("promtool"), "test", "rules", path)


def test_single_figures_are_of_the_present():
    """Over a range, Grafana shows the last value that there was, however old."""
    assert all(target.get("instant") for panel in PANELS if panel["type"] == "stat" for target in panel["targets"])
