"""Apps under sustained load."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
import ray
from ray import serve
from ray.serve.context import _get_global_client

import plica
from plica.serving.deploy import deploy, take_down
from plica.serving.options import Options
from processes import free_port, wait_for
from serving.served import PLICA, broken_copy, post, replicas, traffic

pytestmark = [pytest.mark.ray, pytest.mark.slow, pytest.mark.long]


@pytest.fixture(scope="module")
def port(private_ray):
    yield free_port()
    serve.shutdown()


def test_a_first_deployment_that_fails_leaves_no_app(port, bundles, tmp_path):
    with pytest.raises(plica.ClusterError, match="sulcus did not start"):
        deploy([broken_copy(bundles("sulcus"), tmp_path / "broken")], port=port)
    assert serve.status().applications == {}


def test_replicas_follow_the_load_down_to_zero_and_back(port, bundles, pictures):
    settings = ["min_replicas=0", "max_replicas=2", "target_requests=1"]
    settings += ["upscale_delay_s=1", "downscale_delay_s=5"]
    # In a process of its own, whose uploaded code must outlast it and every replica.
    url = subprocess.check_output(
        [*PLICA, "deploy", bundles("sulcus"), f"--port={port}", *(f"--set={s}" for s in settings)],
        env=os.environ
        | {
            "RAY_ADDRESS": ray.get_runtime_context().gcs_address,
            "RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S": "20",
        },
        text=True,
    ).strip()
    with traffic(url, pictures[0], clients=6, pause=0) as seen:
        wait_for(lambda: len(replicas("sulcus")) == 2)
    assert len(set(seen)) == 1
    assert isinstance(seen[0], str)
    wait_for(lambda: not replicas("sulcus"))
    assert post(url, pictures[0]).status_code == 200
    take_down([url])


@pytest.mark.timeout(1800)
def test_memory_stays_flat_over_10000_requests(port, bundles, pictures):
    [url] = deploy([bundles("sulcus")], port=port, options=Options(max_replicas=1))
    proxies = _get_global_client().get_serve_details()["proxies"].values()
    pids = [ray._private.state.actors(proxy["actor_id"])["Pid"] for proxy in proxies]
    processes = [psutil.Process(pid) for pid in [*pids, replicas("sulcus")[0]["pid"]]]

    def megabytes_after(count):
        uploads = [(pictures[0] if at % 10 else b"corrupt") + bytes(20_000) for at in range(count)]
        with httpx.Client(trust_env=False, timeout=120) as client, ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda u: client.post(f"{url}/predict", files={"frame": u}), uploads)
            assert [a.status_code for a in answers] == [
                200 if at % 10 else 422 for at in range(count)
            ]
        return [process.memory_info().rss / 2**20 for process in processes]

    before, after = megabytes_after(1000), megabytes_after(10_000)
    print(f"proxy and replica: {before} MB, then {after} MB")
    assert after == pytest.approx(before, abs=20)  # the uploads add up to over 200 MB
    take_down([url])
