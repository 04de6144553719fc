"""Buckets that are down for a while, and mistakes that no wait would mend."""

import os
import subprocess
import sys

import pytest

from robobake.loaders import ShardDataset
from robobake.schemas.errors import RobobakeError
from robobake.storage import patience
from tests.slow.mocks.proxies import GcsProxy
from tests.slow.mocks.server import self_signed_certificate
from tests.slow.servers import DROP, SECRET, free_port
from tests.support import COMMAND, DATASETS, RECIPE, attempt, files

NAME = "annotated_video"
WRONG = "wrong-dummy-value"


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(patience, "_SHORT_PATIENCE_SECONDS", 0.3)


def messages(url, options, out):
    """What a loader says of it, and what a build says of it as its dataset and as its output."""
    with pytest.raises(RobobakeError) as refusal:
        ShardDataset(url, storage_options=options)
    yield str(refusal.value)
    words = [f"--storage-option={url.partition(':')[0]}.{key}={value}" for key, value in options.items()]
    for dataset, output in [(url, out), (DATASETS / NAME, url)]:
        ran = attempt(dataset, output, *words)
        assert ran.status == 1
        assert "Waiting" not in ran.err
        yield ran.err


def test_a_misspelt_bucket_is_named(bucket, out):
    for message in messages(f"{bucket.protocol}://bukcet/folder", bucket.storage_options, out):
        assert "there is no bucket named 'bukcet'" in message


def test_a_mistyped_endpoint_is_told_from_an_outage(bucket, out):
    options = bucket.storage_options | {"endpoint_url": f"http://user:{WRONG}@127.0.0.1:{free_port()}"}
    for message in messages(f"{bucket.url}/folder", options, out):
        assert WRONG not in message
        assert "nothing answers there" in message
        assert "Check the endpoint's address" in message


@pytest.mark.parametrize(("option", "code"), [("key", "InvalidAccessKeyId"), ("secret", "SignatureDoesNotMatch")])
def test_a_wrong_credential_for_s3_is_refused_with_the_services_reason(option, code, s3, out):
    for message in messages(f"{s3.url}/folder", s3.storage_options | {option: WRONG}, out):
        assert "the credentials were refused" in message
        assert code in message
        assert WRONG not in message


def test_no_credential_for_s3_says_how_to_give_one(s3, out, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for message in messages(f"{s3.url}/folder", {"endpoint_url": s3.proxy.url, "use_ssl": False}, out):
        assert "no credentials were found" in message
        assert "AWS_ACCESS_KEY_ID" in message


@pytest.mark.parametrize("bucket", ["gcs"], indirect=True)
def test_a_private_gcs_bucket_tells_a_wrong_token_from_none(bucket, name, out):
    bucket.proxy.token = SECRET
    for token, words in [(WRONG, "the credentials were refused"), ("anon", "gcloud auth application-default login")]:
        for message in messages(f"{bucket.url}/folder", bucket.storage_options | {"token": token}, out):
            assert words in message
    assert bucket.open(name, token=SECRET).list() == {}


@pytest.mark.parametrize("bucket", ["gcs"], indirect=True)
def test_a_zonal_bucket_is_refused_as_one(bucket, name, inline):
    bucket.proxy.is_zonal = True
    assert "the bucket is zonal" in attempt(DATASETS / NAME, f"{bucket.url}/{name}", *bucket.options).err


@pytest.mark.parametrize("status", [503, DROP])
def test_the_clients_add_no_retries_of_their_own(status, bucket, name, monkeypatch):
    monkeypatch.setattr(patience.Contact, "_is_out_of_patience", lambda contact, state: state.attempt_number == 2)
    bucket.proxy.fail(100, status)
    with pytest.raises(RobobakeError):
        bucket.open(name).move([("from", "to")])
    # aiohttp sends a PUT once more at once, when it finds that a connection was closed.
    assert bucket.proxy.failures in ((2, 3, 4) if status is DROP else (2,))


def test_a_build_with_settings_in_fsspecs_configuration_outlasts_outages(s3, name, clean, tmp_path):
    (tmp_path / "fsspec.ini").write_text(f"[s3]\nendpoint_url={s3.proxy.url}\n")
    env = os.environ | {"FSSPEC_CONFIG_DIR": str(tmp_path), "FSSPEC_S3_KEY": "dummy", "FSSPEC_S3_SECRET": SECRET}
    env |= {"AWS_ACCESS_KEY_ID": WRONG, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    source = s3.upload(DATASETS / NAME, f"{name}/{NAME}")
    s3.proxy.reset()
    s3.proxy.fail(3)  # while the dataset is opened
    s3.proxy.go_down_for(1, kind="put", after=3)
    s3.proxy.go_down_for(1, kind="copy")
    words = ["build", source, f"{s3.url}/{name}/out", "--recipe", RECIPE, "--workers", "1"]
    ran = subprocess.run([*COMMAND, *words], env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert s3.proxy.failures == 5
    assert s3.files(f"{name}/out").keys() == files(clean(NAME)).keys()
    assert s3.files(f"{name}/out/train") == files(clean(NAME) / "train")


def test_an_epoch_outlasts_an_outage_and_says_so(bucket, name, clean, capsys):
    loaded = ShardDataset(bucket.upload(clean(NAME), name), storage_options=bucket.storage_options)
    bucket.proxy.go_down_for(2, kind="read", after=2)
    assert sorted(sample["json"]["index"] for sample in loaded) == list(range(576))
    assert f"Waiting up to 10 minutes for {bucket.url}: nothing answers there" in capsys.readouterr().err


FORKING_TRAINER = """
import sys
from torch.utils.data import DataLoader
from robobake.loaders import ShardDataset

url, endpoint, cache = sys.argv[1:]
options = {"endpoint_url": endpoint, "token": "anon"}
cached = {"gs": options, "simplecache": {"cache_storage": cache}}
for dataset in ShardDataset(url, storage_options=options), ShardDataset(f"simplecache::{url}", storage_options=cached):
    loader = DataLoader(dataset, None, num_workers=1, multiprocessing_context="fork", timeout=60)
    print(len({sample["__key__"] for sample in loader}))
"""


def test_forked_workers_read_from_gcs(gcs, name, clean, tmp_path):
    """Only for an address with TLS does gcsfs's default class open its gRPC channel."""
    url = gcs.upload(clean(NAME), name)
    certificate = self_signed_certificate(tmp_path)
    with GcsProxy(gcs.proxy.port, certificate) as proxy:
        command = [sys.executable, "-c", FORKING_TRAINER, url, proxy.url, tmp_path / "cache"]
        env = os.environ | {"SSL_CERT_FILE": str(certificate)}
        ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert ran.stdout.split() == ["576", "576"], ran.stderr
    assert not proxy.grpc_connections
