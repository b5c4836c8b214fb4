"""What can be known of the chart without Helm. `make test-chart` checks the rest."""

import tomllib

import yaml

from charts.generate import CHART, ROOT, generated


def test_the_chart_has_what_manifests_and_crds_have():
    wanted = generated()
    paths = [*(CHART / "files").rglob("*.*"), CHART / "values.schema.json"]
    found = {str(path.relative_to(CHART)): path.read_text() for path in paths}
    stale = sorted(name for name in wanted | found if wanted.get(name) != found.get(name))
    assert not stale, f"run `make chart`: charts/muster is out of date in {', '.join(stale)}"


def test_the_chart_installs_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
