import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    # With no address, the scheduler takes port 8787, which another run may hold.
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as found:
        yield found


@pytest.fixture
def client(cluster):
    with Client(cluster) as found:
        yield found
