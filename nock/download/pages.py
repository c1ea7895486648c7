"""Web pages that a server sends in place of a file."""

import html.parser
import re
from urllib.parse import urlencode, urljoin, urlsplit

_DATA = (
    "csv tsv json jsonl ndjson parquet arrow feather npy npz zip tar tgz gz bz2 xz zst 7z rar bin pkl pickle mat h5 "
    "hdf5 arff data xls xlsx jpg jpeg png wav mp3 flac mp4 tfrecord"
).split()
PROBLEM = "it is a web page, perhaps one that asks you to sign in, and not the data. Use the link of the file itself"


def is_page(head: bytes) -> bool:
    return bool(
        re.match(rb"(?is)(\xef\xbb\xbf)?\s*(<!--.*?-->\s*|<\?xml[^>]*>\s*)*<(!doctype html|html|head)[\s>]", head)
    )


def names_data(name: str) -> bool:
    """Whether a file of this name cannot be a page that a builder wants."""
    return name.rpartition(".")[2].lower() in _DATA


class _Form(html.parser.HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.action = self.link = ""
        self.fields: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form" and given.get("id") == "download-form":
            self.action = given.get("action", "")
        elif tag == "input" and given.get("type") == "hidden" and "name" in given:
            self.fields[given["name"]] = given.get("value", "")
        elif tag == "a" and given.get("id") == "uc-download-link":
            self.link = given.get("href", "")


def confirmation(page: bytes, url: str) -> str | None:
    """Where Google Drive's "Download anyway" leads, which it shows for a file too large to scan for viruses."""
    form = _Form()
    form.feed(page.decode(errors="replace"))
    query = f"{'&' if '?' in form.action else '?'}{urlencode(form.fields)}"
    target = urljoin(url, form.action + query if form.action else form.link)
    hosts = (urlsplit(url).netloc, "drive.usercontent.google.com", "drive.google.com", "docs.google.com")
    return target if (form.action or form.link) and urlsplit(target).netloc in hosts else None
