import subprocess

import pytest


@pytest.fixture
def mount():
    """Mounts a tmpfs or binds a directory, until the test ends."""
    points = []

    def do(point, *arguments):
        point.mkdir()
        if subprocess.run(["mount", *arguments, point], check=False).returncode:
            pytest.skip("it needs root, to mount a file system")
        points.append(point)
        return point

    yield do
    for point in points:
        subprocess.run(["umount", "--lazy", point], check=True)
