"""What the Kubernetes manifests promise of a rolling update."""

import yaml

from tests.support.servers import ROOT

DRAIN_SECONDS = 25


def test_a_pod_serves_on_before_it_drains_and_has_time_for_both():
    deployment = yaml.safe_load((ROOT / "deploy/kubernetes/deployment.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    # The image has no shell and no `sleep`, so only the kubelet's own action can pause.
    pause = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pause >= 5
    assert pod["terminationGracePeriodSeconds"] > pause + DRAIN_SECONDS
