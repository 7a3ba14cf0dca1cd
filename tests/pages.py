"""The README and the pages under docs/, as things to run."""

import re
from textwrap import dedent

from tests.environments import ROOT

DEFAULT_ADDRESS = "127.0.0.1:50051"
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, language, address=DEFAULT_ADDRESS):
    """A page's code blocks, pointed at the server at `address`."""
    text = (ROOT / page).read_text().replace(DEFAULT_ADDRESS, address)
    return [dedent(code) for _, marked, code in FENCED.findall(text) if marked == language]


def promised_output(code):
    """The comment after a `print` is what it prints."""
    return re.findall(r"^ *print\(.*\)  # (.*)$", code, re.MULTILINE)


def table_rows(page, heading):
    """The cells of the tables whose first column has this heading."""
    tables = re.findall(
        rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", (ROOT / page).read_text(), re.MULTILINE
    )
    rows = "".join(tables).splitlines()
    return [[cell.strip() for cell in row.strip("|").split("|")] for row in rows]


def code_words(text):
    return re.findall(r"`([^`]+)`", text)
