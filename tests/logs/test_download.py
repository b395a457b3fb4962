"""Downloads, from a server on loopback."""

import hashlib
import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from leafclick.logs.datasets.dataset import Dataset, load_preset
from leafclick.logs.datasets.download import download
from leafclick.schema import InputError


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFCLICK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "Logs").mkdir()
    (tmp_path / "Logs/log.csv").write_text("y,a\n1,x\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def served(server, tmp_path, format="gztar", checksum=None):
    archive = tmp_path / shutil.make_archive(str(tmp_path / "logs"), format, tmp_path, "Logs")
    checksum = checksum or hashlib.md5(archive.read_bytes()).hexdigest()
    source = {"url": f"{server}/{archive.name}", "checksum": f"md5:{checksum}"}
    return archive, Dataset(files="Logs/*.csv", label="y", columns={"a": "count"}, download=source)


@pytest.mark.parametrize("format", ["gztar", "zip"])
def test_an_archive_is_fetched_once_and_unpacked(server, tmp_path, format):
    archive, dataset = served(server, tmp_path, format)
    assert [path.read_text() for path in download(dataset)] == ["y,a\n1,x\n"]
    archive.unlink()
    assert download(dataset) == [tmp_path / "data/Logs/log.csv"]


def test_a_wrong_checksum_leaves_no_file(server, tmp_path):
    with pytest.raises(InputError, match="checksum"):
        download(served(server, tmp_path, checksum="0" * 32)[1])
    assert not any(path.is_file() for path in (tmp_path / "data").rglob("*"))


def test_a_failed_request_says_what_to_do(server, tmp_path):
    archive, dataset = served(server, tmp_path)
    archive.unlink()
    with pytest.raises(InputError, match=r"404.*another way"):
        download(dataset)


def test_a_dataset_behind_a_login_says_how_to_obtain_it():
    with pytest.raises(InputError, match=r"kaggle\.com"):
        download(load_preset("avazu"))


@pytest.mark.parametrize("name", ["../outside.csv", "link.csv"])
def test_an_archive_may_hold_only_plain_files_within_it(server, tmp_path, name):
    member = tarfile.TarInfo(name)
    if name == "link.csv":
        member.type, member.linkname = tarfile.SYMTYPE, "../outside.csv"
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.addfile(member)
    checksum = hashlib.md5((tmp_path / "odd.tar").read_bytes()).hexdigest()
    source = {"url": f"{server}/odd.tar", "checksum": f"md5:{checksum}"}
    with pytest.raises(InputError, match="not a plain file"):
        download(Dataset(files="x", label="y", columns={"a": "count"}, download=source))
    assert not list(tmp_path.rglob("outside.csv"))
