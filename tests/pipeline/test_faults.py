"""Files that change, break or are shared while samscope works."""

import json
import os
import shutil
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from support.layouts import corner, grey, noise, save
from support.workflow import planned_rules, small_config, snakemake, snakemake_process

OBJECTS, FEATURES = "out/object_sets/mine/0", "out/features/sam/mine/0.json"


def write_pair(folder, name="a", seed=0):
    save(folder / f"masks/{name}.bmp", grey(corner(5 + seed)))
    return save(folder / f"images/{name}.bmp", noise(seed))


def own_config(folder, sam):
    config = small_config(sam) | {"datasets": {"mine": {"kind": "folder", "path": str(folder)}}}
    return config | {"limits": {"models": ["sam"], "detailed": ["mine"]}}


def test_an_empty_feature_file_is_encoded_again(tmp_path, small_sam_path):
    write_pair(tmp_path / "mine")
    config = own_config(tmp_path / "mine", small_sam_path)
    snakemake(tmp_path, config, FEATURES)
    [stored] = (tmp_path / "out/cache/embeddings").glob("*/*")
    good = stored.read_bytes()
    stored.write_bytes(b"")
    snakemake(tmp_path, config, "out/scores/sam/mine/0.box.parquet")
    assert stored.read_bytes() == good


def test_a_damaged_intermediate_is_named_and_made_again(tmp_path, small_sam_path):
    write_pair(tmp_path / "mine")
    config, shapes = (
        own_config(tmp_path / "mine", small_sam_path),
        "out/objects/mine/0.shapes.parquet",
    )
    snakemake(tmp_path, config, OBJECTS)
    (tmp_path / OBJECTS / "images.parquet").write_bytes(b"PAR1")
    output = snakemake(tmp_path, config, shapes, succeeds=False)
    assert f"{OBJECTS} is damaged" in output and "Traceback" not in output
    snakemake(tmp_path, config, shapes)


def test_an_image_that_changes_after_it_is_read_stores_no_features(tmp_path, small_sam_path):
    photo = write_pair(tmp_path / "mine")
    config = own_config(tmp_path / "mine", small_sam_path)
    snakemake(tmp_path, config, OBJECTS)
    save(photo, noise(9))
    # As within one run, where the plan was made before the change.
    output = snakemake(tmp_path, config, FEATURES, "--rerun-triggers", "mtime", succeeds=False)
    assert "a.bmp has changed since this run read it" in output
    assert not list(tmp_path.glob("out/cache/embeddings/*/*"))


def test_a_replacement_of_the_same_size_and_time_is_noticed(tmp_path, small_sam_path):
    before = (photo := write_pair(tmp_path / "mine")).stat()
    config = own_config(tmp_path / "mine", small_sam_path)
    snakemake(tmp_path, config, OBJECTS)
    os.utime(save(photo, noise(9)), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert photo.stat().st_size == before.st_size
    assert "import_dataset" in planned_rules(snakemake(tmp_path, config, OBJECTS, "-n"))


class _CutOff(BaseHTTPRequestHandler):
    """A hub that promises a file, and hangs up in the middle of it."""

    def do_HEAD(self):
        self.send_response(200)
        for header in {
            "Content-Length": "9999",
            "ETag": '"abc"',
            "X-Repo-Commit": "0" * 40,
        }.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()


def test_weights_that_are_cut_off_give_a_message(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), _CutOff) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        output = snakemake_process(  # The hub's client reads these variables when it is imported.
            tmp_path, small_config("lab/sam"), "out/weights/sam.json", succeeds=False
        )
        server.shutdown()
    assert "samscope: models.sam.weights:" in output and "Traceback" not in output


def test_nothing_that_is_shared_names_the_home_folder(tmp_path, small_sam_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "zoë"))
    write_pair(home / "mine")
    write_pair(home / "mine", "cut").write_bytes(b"BM")
    config = own_config(home / "mine", shutil.copy(small_sam_path, home))
    snakemake(home / "work", config, "bundle")
    with zipfile.ZipFile(home / "work/out/bundle.zip") as bundle:
        contents = [bundle.read(name) for name in bundle.namelist()]
        assert (
            json.loads(bundle.read("bundle.json"))["config"]["datasets"]["mine"]["path"] == "~/mine"
        )
    contents += [path.read_bytes() for path in (home / "work/out/runs").iterdir()]
    assert not [content for content in contents if str(tmp_path).encode() in content]
