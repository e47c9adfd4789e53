"""Run by test_ray.py inside a network namespace: a study on two Ray nodes, one of which is killed midway."""

import sys
from pathlib import Path

import psutil
import ray.cluster_utils

import lstm_research as lr
from tests.studies import own_code

config, workdir = sys.argv[1:]
assert [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]
cluster = ray.cluster_utils.Cluster()
try:
    node_options = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    cluster.add_node(include_dashboard=False, **node_options)
    doomed = [cluster.add_node(**node_options)]

    def kill_a_node(done, total, note):
        if done >= 2 and doomed:
            cluster.remove_node(doomed.pop(), allow_graceful=False)
            print("killed a node")

    lr.sweep(config, workdir, executor="ray", ray_address=cluster.address, progress=kill_a_node)

    # One connection for two studies, so that Ray could hand the second a process with the first one's modules.
    ray.init(cluster.address, log_to_driver=False)
    for name, divisor in [("own", 8), ("edited", 2)]:
        own_code.define(Path(workdir).with_name("code"), divisor)
        lr.sweep(own_code.STUDY, Path(workdir).with_name(name), executor="ray", workers=1)
    ray.shutdown()
finally:
    cluster.shutdown()
