"""Runs every query of the dashboard and the alerts on a Prometheus. Each must return data.

Usage: monitoring.py PROMETHEUS_PORT INSTANCE
"""

import json
import math
import re
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

TIMEOUT_SECONDS = 60


def call_api(port: str, path: str, **parameters: str) -> Any:
    with urlopen(
        f"http://127.0.0.1:{port}/api/v1/{path}?{urlencode(parameters)}", timeout=10
    ) as response:
        return json.load(response)["data"]


def list_dashboard_queries(instance: str) -> list[str]:
    panels = json.loads(Path("ops/grafana/penstock.json").read_text())["panels"]
    queries = [
        target["expr"] for panel in panels for target in panel.get("targets", [])
    ]
    return [
        query.replace("$instance", instance).replace("$__rate_interval", "1m")
        for query in queries
    ]


def list_alert_queries(port: str) -> list[str]:
    """Returns each alert's query without its threshold, which a healthy daemon does not reach."""
    rules = [
        rule for group in call_api(port, "rules")["groups"] for rule in group["rules"]
    ]
    return [re.sub(r" (==|<|>) [\d.]+$", "", rule["query"]) for rule in rules]


def has_data(port: str, query: str) -> bool:
    return any(
        math.isfinite(float(series["value"][1]))
        for series in call_api(port, "query", query=query)["result"]
    )


def main(port: str, instance: str) -> None:
    panels = list_dashboard_queries(instance)
    alerts = list_alert_queries(port)
    if not panels or not alerts:
        sys.exit("found no dashboard queries, or no alerts")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    # Names appear only if the shipped configuration sends the password.
    empty_queries = [*panels, *alerts, "penstock_names_hidden == 0"]
    while empty_queries := [
        query for query in empty_queries if not has_data(port, query)
    ]:
        if time.monotonic() > deadline:
            sys.exit("no data for:\n" + "\n".join(empty_queries))
        time.sleep(0.5)
    print(f"ok: {len(panels)} dashboard queries and {len(alerts)} alerts have data")


if __name__ == "__main__":
    main(*sys.argv[1:])
