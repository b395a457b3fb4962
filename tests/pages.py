"""Checks on a project's reports/index.html."""

import base64
import re
from html import unescape
from xml.etree import ElementTree


def page_text(folder):
    return text_of((folder / "reports/index.html").read_text())


def text_of(page):
    return unescape(re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", "", page, flags=re.S))


def assert_page_stands_alone(folder):
    page = (folder / "reports/index.html").read_text()
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    links = set(re.findall(r'href="#(.*?)"', page))
    assert set(re.findall(r'<section id="(.*?)"', page)) <= links
    assert links <= set(re.findall(r' id="(.*?)"', page))
    assert not re.search(r"\b(nan|None|inf)\b|[\x02\x03]|<code>", page_text(folder))
    assert '<p class="answer"></p>' not in page
    for image in re.findall(r'base64,(.*?)"', page):
        assert ElementTree.fromstring(base64.b64decode(image)).tag.endswith("svg")
