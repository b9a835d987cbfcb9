"""One file of a site: its text, its links, and the way from a character back to a byte."""

import io
import os
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from plumbing.edits import Edit
from plumbing.reading import text_and_codec
from sensors.links import markup, urls
from sensors.links.markup import Link
from sensors.links.pages import is_markdown

LARGEST_PAGE = 8 * 2**20


class Document:
    def __init__(self, folder: Path, file: str, hosts: Collection[str]) -> None:
        """Raises OSError if the file cannot be read."""
        self.file = file
        self._path = f"{folder}".rstrip("/") + file
        self._hosts = hosts
        with io.FileIO(self._path) as page:
            if os.fstat(page.fileno()).st_size > LARGEST_PAGE:
                raise OSError(f"{self._path} is larger than {LARGEST_PAGE // 2**20} MiB")
            data = page.readall()
        self.text, self._encoding = text_and_codec(data)
        self._size = len(data)

    @cached_property
    def _found(self) -> markup.Links:
        return markup.in_markdown(self.text) if is_markdown(self.file) else markup.in_html(self.text)

    def links(self, page: str = "") -> Iterator[tuple[Link, str]]:
        """Each link into the site, with its path. `page` is where the file is served, if not at its name."""
        base = self._base(page)
        for link in self._found.links:
            if path := urls.resolve(self.url(link), base, self._hosts):
                yield link, path

    def url(self, link: Link) -> str:
        return markup.url_of(self.text, link)

    def target(self, link: Link, page: str = "") -> str | None:
        return urls.resolve(self.url(link), self._base(page), self._hosts)

    def is_relative(self, link: Link) -> bool:
        return urls.is_relative(self.url(link))

    def edits(self, changes: Iterable[tuple[Link, str, str]]) -> list[Edit]:
        """Points each link to a new path. A change is the link, the path, and `page` as for `links`."""
        edits = []
        at, character = self._size - len(self._bytes(self.text)), 0  # after the byte order mark
        for link, path, page in sorted(changes):
            written = self.text[link.start : link.end]
            start, end = urls.path_span(written, link.markdown)
            old = written[start:end]
            new = urls.respell(old or "/", path, self._base(page) or "/", link.markdown, self._encoding)
            at += len(self._bytes(self.text[character : link.start + start]))
            character = link.start + start
            edits.append(Edit(self._path, at, self._bytes(old), self._bytes(new)))
        return edits

    def _base(self, page: str) -> str | None:
        return urls.base_of(page or self.file, self._found.base, self._hosts)

    def _bytes(self, text: str) -> str:
        return text.encode(self._encoding).decode("latin-1")
