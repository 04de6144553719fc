import uuid

import pytest


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    bucket = request.getfixturevalue(request.param)
    bucket.proxy.reset()
    yield bucket
    bucket.proxy.reset()


@pytest.fixture
def name():
    return uuid.uuid4().hex
