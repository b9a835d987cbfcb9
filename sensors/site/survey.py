"""One look at a site as it is now: who links to a missing path, and how that could be mended."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sensors.base import Edit, Remedy
from sensors.site import candidates, markup, pages
from sensors.site.documents import Document
from sensors.site.index import Index
from sensors.site.markup import Link
from sensors.site.renames import renames

SHOWN_LINKS = 3
WATCHED_FILES = 25


class Use(NamedTuple):
    """A link to the missing path, in a file that can be edited."""

    link: Link
    path: str  # as this link names it: a source may say "/old.md" for "/old/"
    page: str = ""  # where its file is served, if the link is relative to that


class Evidence(NamedTuple):
    detail: str
    remedies: tuple[Remedy, ...]
    rests_on: list[Path]  # files whose change makes this stale


class Survey:
    """Takes fresh indexes. Without a separate source, `source` is `site`."""

    def __init__(self, site: Index, source: Index) -> None:
        self._site = site
        self._source = source

    def evidence(self, path: str, linking: list[str]) -> Evidence:
        renamed = self._renamed(path)
        files = [renamed] if renamed else self._candidates(path, linking[0])
        edits: dict[str, list[Edit]] = {file: [] for file in files}
        rests_on = [self._site.folder / file[1:] for file in files]
        shown, count = [], 0
        for document, uses in self._uses(path, linking):
            count += 1
            if count <= WATCHED_FILES:
                rests_on.append(self._source.folder / document.file[1:])
            if count <= SHOWN_LINKS:
                shown.append(f"{document.file[1:]} has {markup.as_written(document.text, uses[0].link)}")
            for file in files:
                edits[file] += document.edits((use.link, self._address(file, use), use.page) for use in uses)
        if not count:
            where = f"{linking[0][1:]} links to it, but nothing in {self._source.folder} does"
            return Evidence(f"{path} is missing. {where}: a template, or an old build?", (), rests_on)
        more = [f"and {count - SHOWN_LINKS} more files link to it"] if count > SHOWN_LINKS else []
        remedies = (Remedy(self._summary(path, file), tuple(edits[file]), bool(renamed)) for file in files)
        return Evidence("\n".join([f"{path} is missing.", *shown, *more]), tuple(remedies), rests_on)

    def _renamed(self, path: str) -> str | None:
        """The existing file that git shows the page was renamed to."""
        moved = [self._site_renames.get(file) for file in pages.files_for(path)]
        if self._source is not self._site and (source := self._source_renames.get(pages.identity(path))):
            moved.append(self._built.get(pages.identity(source)))
        return next((file for file in moved if file in self._site.files), None)

    def _candidates(self, path: str, file: str) -> list[str]:
        document = self._site.read(file)
        texts = (markup.words_of(document.text, link) for link, target in document.links() if target == path)
        return candidates.ranked(path, next(texts, ""), self._site.files)

    def _summary(self, path: str, file: str) -> str:
        title = self._site.files[file].title
        summary = f"point the link to {pages.address(file, path)}" + (f' (titled "{title}")' if title else "")
        return summary + (f", since git shows that {path} was renamed to it" if self._renamed(path) else "")

    def _address(self, file: str, use: Use) -> str:
        if self._source is not self._site and pages.is_markdown(use.path):
            return self._sources.get(pages.identity(file), file)
        return pages.address(file, use.path)

    def _uses(self, path: str, linking: list[str]) -> Iterator[tuple[Document, list[Use]]]:
        if self._source is not self._site:
            yield from self._uses_in_source(path, linking)
            return
        for file in linking:
            document = self._site.read(file)
            if uses := [Use(link, path) for link, target in document.links() if target == path]:
                yield document, uses

    def _uses_in_source(self, path: str, linking: list[str]) -> Iterator[tuple[Document, list[Use]]]:
        """A link to a .md file is relative to its own file; the generator passes any other on as it is."""
        wanted = pages.identity(path)
        names = {path} | {name for name in self._source.targets if pages.identity(name) == wanted}
        names = {name for name in names if name == path or pages.is_markdown(name)}
        served = {self._sources.get(pages.identity(page)): page for page in linking}
        files = {file for found in self._source.linking(names).values() for file in found}
        for file in sorted(files.union(filter(None, served))):
            document, page = self._source.read(file), served.get(file, "")
            uses = [Use(link, name) for link, name in document.links() if name in names - {path}]
            uses += [Use(link, name, page) for link, name in document.links(page) if name == path]
            if uses:
                yield document, uses

    @cached_property
    def _site_renames(self) -> dict[str, str]:
        return renames(self._site.folder)

    @cached_property
    def _source_renames(self) -> dict[str, str]:
        return {pages.identity(old): new for old, new in renames(self._source.folder).items()}

    @cached_property
    def _built(self) -> dict[str, str]:
        return {pages.identity(file): file for file in self._site.files}

    @cached_property
    def _sources(self) -> dict[str, str]:
        return {pages.identity(file): file for file in self._source.files}
