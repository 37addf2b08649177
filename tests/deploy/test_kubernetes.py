"""The manifests before a real API server, and the StatefulSet's pods as plain containers."""

import re
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from deploy.containers import DEPLOY, losing_nothing, run, wait_for_voters
from harness import Port, spawn, wait_until
from support import need_tool, unique

STATEFUL_SET = yaml.safe_load((DEPLOY / "kubernetes/statefulset.yaml").read_text())
POD = STATEFUL_SET["spec"]["template"]["spec"]
SECRET = {"cluster-secret": "s" * 32, "admin-user": "admin", "admin-password": "secret"}


@pytest.fixture
def kubectl(tmp_path):
    etcd, server, client = (need_tool(name) for name in ("etcd", "kube-apiserver", "kubectl"))
    store, peers, api, key = Port(), Port(), Port(), tmp_path / "key.pem"
    # They bind without SO_REUSEADDR, and so cannot share a port with its reservation.
    for port in (store, peers, api):
        port.release()
    run("openssl", "genrsa", "-out", key, "2048")
    (tmp_path / "tokens").write_text("token,admin,1,system:masters\n")
    commands = [
        f"{etcd} --data-dir {tmp_path}/etcd --listen-client-urls http://{store} --advertise-client-urls http://{store}"
        f" --listen-peer-urls http://{peers}",
        f"{server} --etcd-servers http://{store} --bind-address 127.0.0.1 --secure-port {api.number}"
        f" --advertise-address 10.0.0.1 --service-cluster-ip-range 10.96.0.0/24 --cert-dir {tmp_path}"
        f" --token-auth-file {tmp_path}/tokens --service-account-issuer test"
        f" --service-account-key-file {key} --service-account-signing-key-file {key}",
    ]
    login = f"{client} --kubeconfig /dev/null --cache-dir {tmp_path} --server https://{api} --token token"

    def kubectl(command, stdin=None):
        return subprocess.run(
            f"{login} --insecure-skip-tls-verify {command}".split(), input=stdin, capture_output=True, text=True
        )

    with ExitStack() as running:
        for command in commands:
            running.callback(running.enter_context(spawn(command.split(), tmp_path / "log")).kill)
        wait_until(lambda: kubectl("get --raw /readyz").returncode == 0, "the API server")
        yield kubectl


def test_the_manifests_are_accepted_under_the_restricted_level(kubectl):
    levels = "pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted"
    for command in (
        "create namespace strict",
        f"label namespace strict {levels}",
        "-n strict create serviceaccount default",
    ):
        assert kubectl(command).returncode == 0
    applied = kubectl(f"-n strict apply --warnings-as-errors -k {DEPLOY}/kubernetes")
    assert (applied.stderr, applied.stdout.count("created")) == ("", 5)

    def create_pod(spec):
        claim = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-warren-0"}}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": unique()}, "spec": spec | claim}
        return kubectl("-n strict create -f -", yaml.safe_dump(pod)).stderr

    assert create_pod(POD) == ""
    assert "violates PodSecurity" in create_pod(POD | {"securityContext": {}})


@pytest.fixture
def start_pod(image):
    """start_pod(n) runs what the kubelet would for warren-n, and gives the container and its AMQP URL."""
    (container,), network = POD["containers"], unique()
    with ExitStack() as made:
        run("docker", "network", "create", network)
        made.callback(run, "docker", "network", "rm", network)

        def start_pod(ordinal):
            name = f"{STATEFUL_SET['metadata']['name']}-{ordinal}"

            def value(variable):
                source = variable.get("valueFrom", {})
                return variable.get("value") or (
                    name if "fieldRef" in source else SECRET[source["secretKeyRef"]["key"]]
                )

            env = {variable["name"]: value(variable) for variable in container["env"]}
            flags = (
                f"--detach --read-only --cap-drop ALL --user {POD['securityContext']['runAsUser']} --hostname {name}"
                f" --network {network} --network-alias {name}.{STATEFUL_SET['spec']['serviceName']}"
                f" --volume {container['volumeMounts'][0]['mountPath']} --publish 127.0.0.1::5672 --memory 1g"
            )
            arguments = [re.sub(r"\$\((\w+)\)", lambda used: env[used[1]], argument) for argument in container["args"]]
            pod = run("docker", "run", *flags.split(), *(f"--env={k}={v}" for k, v in env.items()), image, *arguments)
            made.callback(run, "docker", "rm", "--force", "--volumes", pod)
            return pod, f"amqp://admin:secret@{run('docker', 'port', pod, '5672')}/%2f"

        yield start_pod


@pytest.mark.timeout(300)
def test_the_pods_scale_from_three_to_five_and_back_under_load(start_pod):
    pods, urls = zip(*map(start_pod, (2, 1, 0)), strict=True)
    wait_for_voters(pods[0], 3)
    assert '"mem_limit": 644245' in run("docker", "exec", pods[0], "warren", "nodes", "--json")
    with losing_nothing(urls, lambda: pods) as load:
        extra = {ordinal + 1: start_pod(ordinal)[0] for ordinal in (4, 3)}
        wait_for_voters(pods[0], 5)
        for node_id, pod in extra.items():
            load.advance(50)
            run("docker", "exec", pods[0], "warren", "nodes", "remove", str(node_id))
            run("docker", "stop", pod)
        wait_for_voters(pods[0], 3)
        load.advance(50)
    assert sum(run("sh", "-c", f"docker logs {pod} 2>&1").count("founding") for pod in [*pods, *extra.values()]) == 1
