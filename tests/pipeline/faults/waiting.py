import time


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)
    return result


def working_nodes(job):
    """The nodes on which the job's teacher has been given a clip."""
    return {mark.name.split("-")[2] for mark in job.orders.glob("seen-on-*")}
