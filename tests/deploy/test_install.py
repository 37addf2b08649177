"""An installed binary serves AMQP and the UI outside the checkout."""

import os
import shutil
import subprocess
import tarfile

import pytest

from deploy.containers import DEPLOY, run


@pytest.fixture
def check_serves(new_node, channel_on, tmp_path):
    def check_serves(binary, *flags):
        node = new_node(flags=flags, wrapper=["env", "--chdir", str(tmp_path)])
        node.binary = binary
        assert channel_on(node.start()).queue_declare("hello").method.queue == "hello"
        assert [node.request(path)[0] for path in ("/", "/app.js")] == [200, 200]

    return check_serves


def test_the_archive(binary, tmp_path, check_serves):
    with tarfile.open(run(DEPLOY / "dist", binary, tmp_path)) as archive:
        archive.extractall(tmp_path, filter="data")
    (top,) = (path for path in tmp_path.glob("warren-*") if path.is_dir())
    assert {"warren.service", "LICENSE", "README.md"} <= {path.name for path in top.iterdir()}
    check_serves(top / "warren", "--config", str(top / "warren.toml"))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_finds_no_fault_in_the_unit(binary, tmp_path):
    unit = tmp_path / "warren.service"
    unit.write_text((DEPLOY / "systemd/warren.service").read_text().replace("/usr/local/bin/warren", str(binary)))
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, [line for line in verdict.stderr.splitlines() if unit.name in line]) == (0, [])


def test_the_unit_restarts_the_node_however_and_however_often_it_ends():
    lines = (DEPLOY / "systemd/warren.service").read_text().splitlines()
    assert {"Restart=always", "StartLimitIntervalSec=0"} <= set(lines)


def test_the_prebuilt_stage_lets_a_build_from_source_pass(image, tmp_path):
    """Without BuildKit that build runs the stage too, in a context that deploy/image-root has not filled."""
    shutil.copy(DEPLOY.parent / "LICENSE", tmp_path)
    name = f"{image}-source"
    run("docker", "build", "--target", "prebuilt", "-f", DEPLOY / "Dockerfile", "-t", name, tmp_path)
    run("docker", "rmi", name)


@pytest.mark.skipif("TEST_CARGO_INSTALL" not in os.environ, reason="compiles everything again; set TEST_CARGO_INSTALL")
@pytest.mark.timeout(1800)
def test_cargo_install(tmp_path, check_serves):
    run("cargo", "install", "--locked", "--git", DEPLOY.parent.as_uri(), "--root", tmp_path, "warren", cwd=tmp_path)
    check_serves(tmp_path / "bin/warren")
