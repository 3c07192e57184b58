from pseudotrack.cluster import ray_session

HEAD_CORES = 2


def test_a_job_starts_on_the_core_that_another_job_leaves(cluster, job, monkeypatch):
    import ray

    job.videos = [job.videos[0] / "video0.mp4"]  # one unit, whose actor would like both cores
    with ray_session(cluster.address):
        other_job = ray.util.placement_group([{"CPU": 1}])
        assert other_job.wait(60)
        monkeypatch.setattr("pseudotrack.pipeline.executor.driver._PLACEMENT_SECONDS", 0.5)
        assert job.run_here()["clips"] == 2
