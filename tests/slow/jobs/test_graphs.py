"""What a cluster is sent, as the jar that Flink is given shows it."""

import base64
import bz2
import contextlib
import json
import os
import re
import subprocess
import zipfile
import zlib
from email import message_from_bytes
from io import BytesIO

import pytest

from tests.slow.mocks.server import Server
from tests.slow.servers import SECRET, Hub, s3_bucket
from tests.support import COMMAND, DATASETS

NAME = "declared_types"
HUB = "hf://datasets/lab/cubes"
TOKEN = "hf_token-of-the-launcher"
PASSED = "passed-on-the-command-line"


class JobManager(Server):
    """Keeps the jar that it is given, and refuses it."""

    jar = None

    def kind_of(self, request):
        return request.path

    def answer(self, request):
        if request.path == "/v1/config":
            return 200, {}, b'{"flink-version": "1.20.3"}'
        if request.path == "/v1/overview":
            return 200, {}, b'{"slots-available": 2}'
        form = message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\n\n".encode() + request.body)
        self.jar = zipfile.ZipFile(BytesIO(form.get_payload(0).get_payload(decode=True)))
        return 500, {}, b"kept"


def unpacked(data):
    """The bytes, and all that they hold in base64, bzip2 or zlib, at any depth."""
    yield data
    for text in re.findall(rb"[A-Za-z0-9+/]{40,}={0,2}", data):
        for start in range(4):  # the byte that gives a field's length may itself look like base64
            with contextlib.suppress(ValueError):
                decoded = base64.b64decode(text[start:] + b"==")
                if start == 0 or decoded.startswith((b"BZh", b"x")):
                    yield from unpacked(decoded)
    for decompressor in (bz2.BZ2Decompressor(), zlib.decompressobj()):
        with contextlib.suppress(OSError, zlib.error):
            inner = decompressor.decompress(data)
            if inner:
                yield from unpacked(inner)


@pytest.fixture(scope="module")
def bucket(clean):
    with s3_bucket() as made:
        made.upload(DATASETS / NAME, "dataset")
        made.upload(clean(NAME), "shards")
        yield made


@pytest.fixture
def hub():
    with Hub({"a" * 40: DATASETS / NAME}) as made:
        yield made


@pytest.fixture
def submit(bucket, hub, tmp_path):
    """Runs a command for Flink with a secret wherever a client looks for one. Gives its error, and any jar."""
    (tmp_path / "credentials").write_text("[other]\naws_access_key_id=a\naws_secret_access_key=secret-in-aws-file\n")
    (tmp_path / "conf.json").write_text(json.dumps({"s3": {"key": "dummy", "secret": SECRET}}))
    with zipfile.ZipFile(tmp_path / "runner.jar", "w") as runner:
        runner.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\n")
    environment = os.environ | {
        "AWS_ENDPOINT_URL": bucket.proxy.url,
        "AWS_SECRET_ACCESS_KEY": "secret-in-environment",
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "FSSPEC_CONFIG_DIR": str(tmp_path),
        "FSSPEC_S3_TOKEN": "secret-in-fsspec-variable",
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "hf"),
        "HF_TOKEN": TOKEN,
    }

    def launch(*words):
        with JobManager() as manager:
            flink = ["--runner=FlinkRunner", f"--flink_master={manager.url}", "--temp_location=s3://bucket/tmp"]
            command = [*COMMAND, *map(str, words), *flink, f"--flink_job_server_jar={tmp_path}/runner.jar"]
            ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert ran.returncode == 1
        return ran.stderr, manager.jar

    return launch


@pytest.mark.parametrize(
    "words",
    [
        ("build", HUB, "s3://bucket/out"),
        ("check", "s3://bucket/dataset", "--deep"),
        ("verify", "s3://bucket/shards"),
        ("export", "s3://bucket/shards", "s3://bucket/exported"),
    ],
    ids=lambda words: words[0],
)
def test_flink_is_sent_the_wheel_and_no_secret_but_those_on_the_command_line(words, submit):
    error, jar = submit(*words, f'--storage-option=s3.config_kwargs={{"user_agent_extra": "{PASSED}"}}')
    assert "Flink answered 500" in error
    wheels = [zipfile.ZipFile(jar.open(name)) for name in jar.namelist() if zipfile.is_zipfile(jar.open(name))]
    assert ["robobake/transforms/pipeline.py" in wheel.namelist() for wheel in wheels] == [True]
    members = [archive.read(name) for archive in (jar, *wheels) for name in archive.namelist()]
    assert not any(PASSED.encode() in member for member in members)
    sent = b"\n".join(piece for member in members for piece in unpacked(member))
    assert PASSED.encode() in sent  # so the search does reach into the steps
    for secret in (SECRET, TOKEN, "secret-in-"):
        assert secret.encode() not in sent


def test_a_private_dataset_on_the_hub_needs_a_way_for_the_token(submit, hub):
    hub.token = TOKEN
    error, jar = submit("build", HUB, "s3://bucket/out")
    assert "hf.token=true" in error
    assert TOKEN not in error
    assert jar is None
    _, jar = submit("build", HUB, "s3://bucket/out", "--storage-option=hf.token=true")
    assert not any(TOKEN.encode() in piece for name in jar.namelist() for piece in unpacked(jar.read(name)))


def test_a_large_label_file_does_not_grow_the_graph(submit, tmp_path):
    def graph_size(rows):
        labels = tmp_path / "labels.csv"
        labels.write_text("episode,style,text\n" + "".join(f"0,task_aug,{os.urandom(50).hex()}\n" for _ in rows))
        _, jar = submit("build", "s3://bucket/dataset", "s3://bucket/out", "--annotations", labels)
        return jar.getinfo("BEAM-PIPELINE/pipeline/pipeline.json").file_size

    assert abs(graph_size(range(5000)) - graph_size(range(1))) < 5000  # the labels are 500 kB
