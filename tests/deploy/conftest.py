import subprocess

import pytest

from deploy.containers import DEPLOY, run
from support import need_tool, unique


@pytest.fixture(scope="session")
def image(binary, tmp_path_factory):
    """The image of deploy/Dockerfile, around the binary under test."""
    if subprocess.run([need_tool("docker"), "info"], capture_output=True).returncode:
        pytest.skip("no Docker engine answers")
    root, name = tmp_path_factory.mktemp("image"), f"warren-test:{unique()}"
    run(DEPLOY / "image-root", binary, root)
    run("docker", "build", "--target", "prebuilt", "-f", DEPLOY / "Dockerfile", "-t", name, root)
    yield name
    run("docker", "rmi", name)
