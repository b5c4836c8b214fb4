"""The checks that need promtool, which no Python package has. `make test-alerts` runs them."""

import json
import shutil
import subprocess

from e2e.test_metrics import COMPONENTS, QUERIES, RULES


def promtool(*arguments, cwd):
    assert shutil.which("promtool"), "promtool is not on the PATH: it comes with Prometheus"
    done = subprocess.run(["promtool", *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alerts_pass_their_unit_tests(tmp_path):
    (tmp_path / "spec.yaml").write_text(json.dumps(RULES))
    shutil.copy(COMPONENTS / "alerts" / "rules.test.yaml", tmp_path)
    promtool("check", "rules", "spec.yaml", cwd=tmp_path)
    promtool("test", "rules", "rules.test.yaml", cwd=tmp_path)


def test_the_dashboards_queries_are_promql(tmp_path):
    queries = (query.replace("$__rate_interval", "2m") for query in QUERIES)
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "panels.yaml").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", "panels.yaml", cwd=tmp_path)
