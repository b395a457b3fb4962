"""What must be so before the first request: the install, the kernels and the address."""

import json
import re
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from projects import ROOT, run
from servers import serving

from leafclick.schema import InputError
from leafclick.serving.server import _bound_socket

WITHOUT = """
import sys

class Uninstalled:
    def find_spec(name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Uninstalled)
from leafclick.cli import main
main()
"""

NEW_KERNELS = """
import gc, json, sys, warnings
from numba.core.dispatcher import Dispatcher
from leafclick import load_model
from leafclick.serving.ranking import Ranker
from leafclick.serving.warm_up import warm_up

def kernels():
    found = [one for one in gc.get_objects() if issubclass(type(one), Dispatcher)]
    return {f"{one.__name__}{types}" for one in found for types in one.signatures}

warnings.simplefilter("ignore")
model, requests = load_model(sys.argv[1]), json.load(open("requests.json"))
warm_up(model)
warm = kernels()
for rows, to_rank in requests:
    model.predict_proba(rows)
    model.predict_proba([row | {"user_id": " padded"} for row in rows])  # the general path
    for explore in (0, 1):
        Ranker(model, explore).rank(**to_rank)
print(json.dumps([len(warm), sorted(kernels() - warm)]))
"""


def installed_by(file):
    lines = re.findall(
        r"pip install (?:--\S+ )*((?:numba|typer)[\w -]*)", (ROOT / file).read_text()
    )
    return {name for line in lines for name in line.split()}


def test_the_manual_and_the_image_install_the_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = {Requirement(line).name for line in project["optional-dependencies"]["serve"]}
    assert extra < installed_by("docs/serving.md") == installed_by("Dockerfile")


@pytest.mark.slow
def test_the_server_needs_only_the_manuals_small_install(news):
    needed, unread = {"leafclick"}, installed_by("docs/serving.md")
    while unread:
        needed.add(name := unread.pop())
        requirements = map(Requirement, metadata.requires(name) or [])
        always = (r for r in requirements if not r.marker or r.marker.evaluate({"extra": ""}))
        unread |= {canonicalize_name(r.name) for r in always} - needed
    absent = {
        module
        for module, (package, *_) in metadata.packages_distributions().items()
        if canonicalize_name(package) not in needed and module not in sys.stdlib_module_names
    }
    assert {"dvc", "mlflow", "hydra", "pandas", "scipy", "lightgbm", "duckdb", "redis"} <= absent
    command = [sys.executable, "-c", WITHOUT.format(absent=absent)]
    run(ROOT, *command, "compile", news.folder)
    with serving(news.folder, "--explore", 1, command=command) as server:
        for rows in (news.rows(3), news.rows(1500)):
            expected = news.model.predict_proba(rows)[:, 1].tolist()
            assert server.post("/score", {"rows": rows}).json["p_click"] == expected
        assert len(server.post("/rank", news.to_rank(50)).json["items"]) == 4


@pytest.mark.slow
def test_after_the_warm_up_no_request_needs_another_kernel(news, tmp_path):
    sizes = (1, 2, 7, 50, 129, 1000, 1001, 2049, 4097)
    requests = [(news.rows(size), news.to_rank(size)) for size in sizes]
    own = {"topic": "new", "tags": ["a", "b"], "title": "A title of its own"}
    requests.append(([row | own for row in news.rows(5)], news.to_rank(5) | {"top": None}))
    (tmp_path / "requests.json").write_text(json.dumps(requests))
    warm, new = json.loads(run(tmp_path, sys.executable, "-c", NEW_KERNELS, news.folder).stdout)
    assert warm > 10 and new == []


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_an_address_that_others_can_reach_is_refused_before_a_socket_is_made(host, monkeypatch):
    monkeypatch.delattr("socket.socket")
    with pytest.raises(InputError, match="LEAFCLICK_TOKEN"):
        _bound_socket(host, 0, has_token=False)
