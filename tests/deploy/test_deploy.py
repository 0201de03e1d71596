"""The files in deploy/, each before its validator."""

import re
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest

from streamclf.config.sources import validate
from tests.support import need
from tests.web.helpers import events

DEPLOY = Path(__file__).parents[2] / "deploy"
SCRIPTS = Path(sysconfig.get_path("scripts"))
MANIFESTS = [
    path for path in (DEPLOY / "kubernetes").glob("*.yaml") if path.stem != "kustomization"
]


def check(*command):
    result = subprocess.run(command, cwd=DEPLOY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["hadolint", "Dockerfile"],
        ["check-jsonschema", "--builtin-schema", "vendor.compose-spec", "compose.yaml"],
        ["kubernetes-validate", "--strict", *MANIFESTS],
    ],
    ids=lambda command: command[0],
)
def test_container_files_are_valid(command):
    program = str(SCRIPTS / command[0])
    need(program, "pip install '.[test]'")
    check(program, *command[1:])


def test_the_settings_for_kubernetes_are_valid():
    config = validate(tomllib.loads((DEPLOY / "kubernetes" / "streamclf.toml").read_text()))
    assert str(config.http.token_file.parent) in (DEPLOY / "kubernetes/deployment.yaml").read_text()


def test_the_unit_is_valid(tmp_path):
    need("systemd-analyze", "apt-get install systemd")
    unit = (DEPLOY / "streamclf.service").read_text()
    installed = unit.replace("/opt/streamclf/bin/streamclf", shutil.which("true"))
    (tmp_path / "streamclf.service").write_text(installed)
    assert "streamclf" not in check("systemd-analyze", "verify", tmp_path / "streamclf.service")


def test_alerts_fire_when_they_should():
    need("promtool", "apt-get install prometheus")
    check("promtool", "check", "config", "prometheus/prometheus.yml")
    check("promtool", "test", "rules", "prometheus/alerts.test.yml")


async def test_alerts_use_metrics_that_are_served(client):
    await client.post("/events", json=events(10))
    served = set(re.findall(r"streamclf_\w+", (await client.get("/metrics")).text))
    used = set(re.findall(r"streamclf_\w+", (DEPLOY / "prometheus" / "alerts.yml").read_text()))
    assert set() < used <= served
