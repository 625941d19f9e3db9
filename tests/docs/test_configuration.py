"""The manual's configuration files agree with what reads them, and its diagrams with the source."""

import asyncio
import configparser
import json
import re
import sys
import tomllib
from pathlib import Path

import yaml
from lsprotocol import types
from pygls.lsp.client import LanguageClient

from tests.docs.pages import READERS_PROJECT, ROOT, each_block, write
from typeddev._cli.main import main
from typeddev._config import settings

UNPROVED = "import torch\nfrom typeddev import Dev, Tensor\n\ndef f(x: Tensor[Dev], y: torch.Tensor):\n    x + y\n"


@each_block("toml|ini", holding=r"\[(tool\.)?typeddev\]")
def test_settings_take_effect(block, capsys):
    name = {"toml": "pyproject.toml", "ini": "mypy.ini"}[block.language]
    write(READERS_PROJECT | {name: block.text, "mypackage/f.py": UNPROVED, "device_stubs/a.pyi": ""})
    assert settings.from_file(name) is not None
    assert main(["check"]) == ("device-unproved" in block.text), capsys.readouterr()


@each_block("toml", holding=r"\[tool\.mypy\]")
def test_mypy_loads_the_plugin_with_the_proof(block, run):
    write({"pyproject.toml": block.text, "f.py": UNPROVED})
    # The checker needs nothing from torch's own types, and mypy takes many seconds to read them.
    done = run("mypy --no-site-packages --ignore-missing-imports --cache-dir=.mypy_cache f.py")
    assert re.findall(r"^f.py:\d+: error: .*\[(.*)\]$", done.stdout, re.MULTILINE) == ["device-unproved"]


@each_block("yaml", holding="^repos:")
def test_the_hooks_exist(block):
    offered = {hook["id"] for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    (repository,) = yaml.safe_load(block.text)["repos"]
    assert repository.keys() == {"repo", "rev", "hooks"}
    assert {hook["id"] for hook in repository["hooks"]} == offered


@each_block("yaml", holding=r"(?m)^jobs:")
def test_the_workflow_fits_the_action_and_uploads_its_report(block):
    (job,) = yaml.safe_load(block.text)["jobs"].values()
    inputs = {step["uses"].partition("@")[0]: step.get("with") for step in job["steps"]}
    assert inputs["OWNER/typeddev"].keys() <= yaml.safe_load((ROOT / "action.yml").read_text())["inputs"].keys()
    assert inputs["OWNER/typeddev"]["sarif-file"] == inputs["github/codeql-action/upload-sarif"]["sarif_file"]


def serves_inlay_hints(command):
    async def ask():
        client = LanguageClient("tests", "1")
        await client.start_io(sys.executable, "-m", *command)
        started = await asyncio.wait_for(
            client.initialize_async(types.InitializeParams(types.ClientCapabilities())), 60
        )
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()
        return started.capabilities.inlay_hint_provider

    return bool(asyncio.run(ask()))


@each_block("toml", holding=r"\[language-server\.")
def test_helix_starts_the_server(block):
    languages = tomllib.loads(block.text)
    ((name, server),) = languages["language-server"].items()
    assert name in languages["language"][0]["language-servers"]
    assert serves_inlay_hints([server["command"], *server["args"]])


@each_block("lua")
def test_neovim_starts_the_server(block):
    """There is no Lua here, so the lists are read as JSON."""
    lists = {key: json.loads(f"[{items}]") for key, items in re.findall(r"(\w+) = \{(.*)\}", block.text)}
    configured, enabled = re.findall(r'vim\.lsp\.(?:config|enable)\("(\w+)"', block.text)
    assert configured == enabled
    assert serves_inlay_hints(lists["cmd"])
    for marker in lists["root_markers"]:
        write({f"with{marker}/{marker}": ""})
        assert settings.is_root(str(Path(f"with{marker}").resolve()))


@each_block("text", holding=r"(?m)^(engine|standins) ")
def test_the_layers_are_those_that_are_enforced(block):
    contracts = configparser.ConfigParser()
    contracts.read(ROOT / ".importlinter")
    part = "checker" if "engine" in block.text else "simulator"
    enforced = contracts[f"importlinter:contract:{part}-layers"]["layers"].split()
    assert [line.split()[0] for line in block.text.splitlines()] == enforced
