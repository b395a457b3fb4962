"""Which tests are slow, what a run left out, and the names that `Model`'s examples use."""

from collections import Counter

import pytest

# A test with one of these reruns stages or starts servers, so it needs no mark of its own.
SLOW_FIXTURES = {"copy", "redis_installed"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter, config):
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.most_common():
        reason = reason.removeprefix("Skipped: ")
        terminalreporter.write_line(f"{count} skipped, because {reason}.", yellow=True)
    if config.option.markexpr == "not slow":
        terminalreporter.write_line(
            "The slow tests were left out: those that rerun the pipeline, or start Dask, Redis or "
            "an HTTP server. `make test-all` runs them too."
        )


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
