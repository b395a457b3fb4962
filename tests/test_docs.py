import runpy

from projects import ROOT


def test_the_api_page_is_current():
    built = runpy.run_path(str(ROOT / "docs/build_api.py"))["page"]()
    assert (ROOT / "docs/api.md").read_text() == built, "Run `python docs/build_api.py`."
