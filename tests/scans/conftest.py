import pytest

from scanner.cluster.session import Session


@pytest.fixture(scope="package", autouse=True)
def local_ray():
    """One private Ray for all the scans of this package."""
    with Session(cpus=2) as session:
        session.start()
        yield session
