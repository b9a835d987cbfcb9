"""The paths that pages link to, worked out once for each tag, since a site's pages repeat the same tags."""

import sys
from collections.abc import Collection
from functools import lru_cache, partial

from sensors.links import markup, urls
from sensors.links.documents import Document
from sensors.links.pages import is_markdown

_MOST_TAGS = 100_000  # that are remembered, at about 200 bytes each


class Targets:
    """Gives the paths of `Document.links`, without their places."""

    def __init__(self, hosts: Collection[str]) -> None:
        self._hosts = hosts
        self._paths: dict[str, tuple[str, ...]] = {}  # by a tag's attributes, wherever it stands
        self._relative: dict[str, tuple[str, ...]] = {}  # likewise, the URLs that depend on the page
        self._resolved = lru_cache(4096)(partial(urls.resolve, hosts=hosts))

    def of(self, document: Document) -> tuple[str, ...]:
        if is_markdown(document.file) or markup.may_have_base(document.text):
            return tuple({sys.intern(path) for _, path in document.links()})
        if len(self._paths) > _MOST_TAGS:
            self._paths, self._relative = {}, {}
        tags, folder = markup.attribute_lists(document.text), document.file.rpartition("/")[0] + "/"
        for attributes in tags.difference(self._paths):
            self._learn(attributes)
        paths = set[str]().union(*map(self._paths.__getitem__, tags))
        for attributes in self._relative.keys() & tags:
            found = (self._resolved(url, folder) for url in self._relative[attributes])
            paths.update(sys.intern(path) for path in found if path)
        return tuple(paths)

    def _learn(self, attributes: str) -> None:
        tag = f"<a {attributes}"
        written = [markup.url_of(tag, link) for link in markup.in_html(tag).links]
        found = (urls.resolve(url, "/", self._hosts) for url in written if not urls.is_relative(url))
        self._paths[attributes] = tuple(sys.intern(path) for path in found if path)
        if relative := tuple(filter(urls.is_relative, written)):
            self._relative[attributes] = relative
