import hashlib
import io
import shutil
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest

from samscope.core.errors import InputError
from samscope.datasets.download import download_archives
from samscope.pipeline.plan import Source, manifest
from support.workflow import planned_rules, snakemake


@pytest.fixture
def serve(monkeypatch):
    """Put bytes on a loopback server, and give their entry for the manifest.

    The server drops its nth connection after `drops[n]` bytes. `serve.sent` counts what it sent.
    """
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("samscope.datasets.download._PAUSES", (0, 0))
    served = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in served:
                return self.send_error(404)
            content, drops, ranges = served[self.path]
            start = ranges * int(self.headers["Range"].strip("bytes=-"))
            self.send_response(206 if ranges else 200)
            self.send_header("Content-Length", len(content) - start)
            self.end_headers()
            serve.sent += len(part := content[start:][: next(drops, None)])
            return self.wfile.write(part)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def serve(name, content, drops=(), ranges=True):
        served[f"/{name}"] = content, iter(drops), ranges
        checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
        return {"url": f"http://127.0.0.1:{server.server_port}/{name}", "checksum": checksum}

    serve.sent = 0
    yield serve
    server.shutdown()
    server.server_close()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data/set"


def zipped(name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "zipped")
    return buffer.getvalue()


def tarred(name):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo(name), io.BytesIO())
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, "/makers/disk"
        archive.addfile(link)
    return buffer.getvalue()


def cut_tarball():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("noise")
        member.size = 50_000
        archive.addfile(member, io.BytesIO(np.random.default_rng(0).bytes(member.size)))
    return buffer.getvalue()[:30_000]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_archives_unpack_into_one_folder_whose_state_changes_only_on_an_edit(serve, folder):
    archives = [serve("a.zip", zipped("a/1.txt")), serve("b.tar", tarred("b/2.txt"))]

    def state():
        return Source("set", folder, "set", {"archives": archives, "holds": "a"}).state

    before = state()
    download_archives(archives, folder)
    assert files_in(folder.parent) == ["set/.samscope-download", "set/a/1.txt", "set/b/2.txt"]
    assert state() == before
    (folder / "a/1.txt").write_text("edited by hand")
    assert state() != before


@pytest.mark.parametrize("ranges", [True, False])
def test_a_dropped_connection_is_resumed(serve, folder, ranges):
    content = tarred("1.txt")
    download_archives([serve("a.tar", content, drops=[100, 200, 300, 400], ranges=ranges)], folder)
    assert (folder / "1.txt").exists()
    assert serve.sent == len(content) + (4 if ranges else 1000)


def test_a_later_run_resumes_a_download_that_gave_up(serve, folder):
    content = tarred("1.txt")
    archive = serve("a.tar", content, drops=[5000, 1, 1])
    with pytest.raises(InputError, match="never came"):
        download_archives([archive], folder)
    download_archives([archive], folder)
    assert (folder / "1.txt").exists() and serve.sent == len(content) + 3


def test_the_workflow_downloads_again_only_what_was_deleted(serve, tmp_path, monkeypatch):
    listing = {"archives": [serve("a.zip", zipped("a/1.txt"))], "holds": "a"}
    monkeypatch.setitem(manifest(), "mine", listing)
    config = {
        "results_dir": "out",
        "data_dir": "raw",
        "models": {},
        "datasets": {"set": {"kind": "folder", "source": "mine"}},
    }

    def fetches():
        return "fetch_source" in planned_rules(snakemake(tmp_path, config, "fetch"))

    assert [fetches(), fetches()] == [True, False]
    shutil.rmtree(tmp_path / "raw/mine")
    assert [fetches(), fetches()] == [True, False]
    assert (tmp_path / "raw/mine/a/1.txt").exists()


def test_an_archive_unpacked_one_level_off_gets_directions(folder):
    (folder / "DIS-VD").mkdir(parents=True)
    problem = Source("dis5k", folder, "dis", manifest()["dis5k"]).problem
    assert f"unpack it so that {folder}/DIS5K/DIS-VD exists" in problem


@pytest.mark.parametrize("fault", ["checksum", "missing", "cut short", "cut stream", "escapes"])
def test_a_failed_download_leaves_nothing(serve, folder, fault):
    archive = {
        "checksum": serve("a.zip", zipped("1.txt")) | {"checksum": f"sha256:{'0' * 64}"},
        "missing": {"url": serve("b.zip", b"")["url"].replace("b.zip", "gone.zip")},
        "cut short": {"url": serve("c.zip", zipped("1.txt")[:40])["url"]},
        "cut stream": {"url": serve("e.tar.gz", cut_tarball())["url"]},
        "escapes": serve("d.tar", tarred("../outside.txt")),
    }[fault]
    with pytest.raises(InputError, match="couldn't be fetched"):
        download_archives([archive], folder)
    assert not folder.exists()
    assert files_in(folder.parent) == []


@pytest.mark.parametrize("name", manifest())
def test_each_listed_data_set_has_its_credit_and_one_way_to_get_it(name):
    entry = manifest()[name]
    assert {"title", "credit", "licence", "page", "holds"} <= entry.keys()
    assert ("archives" in entry) != ("manual" in entry)
