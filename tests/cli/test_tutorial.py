"""The tutorial's commands, as they are written, with a small random SAM in the place of ViT-B."""

import re
import shlex

import pandas as pd
from werkzeug.serving import BaseWSGIServer

from samscope.models.registry import HUB_NAMES
from support.commands import few_steps, run
from support.workflow import CHECKOUT


def test_each_command_of_the_tutorial_runs(tmp_path, monkeypatch, small_sam_path, capsys):
    def accept_the_first_mask(server):
        token = re.search(r"token=(\S+)", capsys.readouterr().out)[1]
        client, address = server.app.test_client(), f"/masks/0?token={token}"
        body = {"version": client.get(address).json["version"], "action": "accept"}
        client.post(address, json=body, headers={"Origin": "http://localhost"})
        server.server_close()

    monkeypatch.setitem(HUB_NAMES, "vit_b", str(small_sam_path))
    monkeypatch.setattr(BaseWSGIServer, "serve_forever", accept_the_first_mask)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^samscope (.*)", (CHECKOUT / "docs/tutorial.md").read_text(), re.M)
    assert len(commands) == 6
    with few_steps():
        for command in commands:
            assert run(*shlex.split(command)) is None, command
    assert "adds 1 checked image" in capsys.readouterr().err
    review = pd.read_csv("vessels/segmented/review.csv")
    assert list(review["status"]) == ["accepted", "unchecked", "unchecked"]
    assert set(review["category"]) == {"vessel"}
    assert "exists already" in run("example", "vessels")
