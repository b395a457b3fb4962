"""The names that the examples in `Model`'s docstrings use."""

import pytest


@pytest.fixture(scope="session")
def model_examples(tmp_path_factory):
    from leafclick import load_model
    from leafclick.stream.example import example

    model, days = example(2, days=3, rows=3000, click_rate=0.2)
    folder = tmp_path_factory.mktemp("examples")
    model.save(folder / "model")
    return {"model": model, "rows": next(days), "folder": folder, "load_model": load_model}


@pytest.fixture(autouse=True)
def _docstring_names(request):
    if request.node.name.startswith("leafclick.model.model."):
        request.node.dtest.globs.update(request.getfixturevalue("model_examples"))
