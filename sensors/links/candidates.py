"""Ranks the files that a broken link may have meant."""

import heapq
import posixpath
import re
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher
from itertools import islice

from sensors.links.documents import Document
from sensors.links.index import Entry, Index
from sensors.links.pages import files_for, identity, is_page

MOST = 3
MOST_TRIED = 40  # old folders of a page, and other links from each
PLAUSIBLE = 0.7
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".svg")
_SCRIPTED = ("", ".php", ".asp", ".aspx", ".shtml")
_EMPTY_WORDS = frozenset(("a", "an", "and", "here", "of", "our", "page", "see", "the", "this", "to"))


def ranked(path: str, link_text: str, files: Mapping[str, Entry]) -> list[str]:
    """The plausible files, best first: by name, or by title against the link's text; then by folder."""
    kind, (folder, name) = _kind(path), _folder_and_name(path)
    name_words, text_words = _words(name), _words(link_text)
    spelling = SequenceMatcher(b=name)
    may_be_like, may_be_titled = _may_be_like(name, name_words), _holds_any(text_words)
    scored = []
    for file, entry in files.items():
        other_folder, other_name = _folder_and_name(file)
        if not (may_be_like(other_name) or may_be_titled(entry.title.lower())) or _kind(file) != kind:
            continue
        spelling.set_seq1(other_name)
        is_near = spelling.real_quick_ratio() >= PLAUSIBLE and spelling.quick_ratio() >= PLAUSIBLE
        by_name = max(spelling.ratio() if is_near else 0, 0.9 * _overlap(name_words, _words(other_name)))
        by_title = 0.9 * _overlap(text_words, _words(entry.title))
        if max(by_name, by_title) >= PLAUSIBLE:
            by_place = _overlap(_words(folder), _words(other_folder)) if folder != other_folder else 1
            score = max(by_name, by_title) + 0.3 * min(by_name, by_title) + 0.1 * by_place
            scored.append((-score - (file.lower() == path.lower()), file))
    return [file for _, file in heapq.nsmallest(MOST, scored)]


def left_behind(path: str, document: Document, site: Index) -> list[str]:
    """What the link meant if its page has moved, as far as the site itself shows that, best first.

    The old folder is one from which the page's other dead links work too, or where the page is still sought.
    """

    def found(target: str | None) -> str | None:
        return next((file for file in files_for(target) if file in site.files), None) if target else None

    dead = {
        target: link for link, target in document.links() if document.is_relative(link) and not found(target)
    }
    if path not in dead:
        return []
    link, name = dead.pop(path), posixpath.basename(document.file)
    signs: dict[str, int] = {}
    places = sorted({posixpath.join(posixpath.dirname(file), name) for file in site.files})
    working = ((former, file) for former in places if (file := found(document.target(link, former))))
    for former, file in islice(working, MOST_TRIED):
        is_sought = former in site.targets and former not in site.files
        others = (found(document.target(other, former)) for other in islice(dead.values(), MOST_TRIED))
        signs[file] = max(signs.get(file, 0), is_sought + sum(map(bool, others)))
    return sorted((file for file in signs if signs[file]), key=lambda file: (-signs[file], file))


def _holds_any(words: set[str]) -> Callable[[str], object]:
    return re.compile("|".join(words) or "(?!)").search


def _may_be_like(name: str, words: set[str]) -> Callable[[str], object]:
    """A quick test that every plausible name passes: it shares a word, or enough letters."""
    shares_word, without_letters = _holds_any(words), dict.fromkeys(map(ord, name))

    def test(other: str) -> object:
        shared = min(len(name), len(other) - len(other.translate(without_letters)))
        return 2 * shared / (len(name) + len(other)) >= PLAUSIBLE or shares_word(other)

    return test


def _kind(path: str) -> str:
    """A page is no stand-in for a picture."""
    suffix = posixpath.splitext(path)[1].lower()
    if is_page(path) or suffix in _SCRIPTED or suffix[1:2].isdigit():
        return "page"
    return "image" if suffix in _IMAGES else suffix


def _folder_and_name(path: str) -> tuple[str, str]:
    bare = identity(path) if is_page(path) or path.endswith("/") else posixpath.splitext(path)[0]
    folder, _, name = bare.lower().rpartition("/")
    return folder, name or "index"


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower())) - _EMPTY_WORDS


def _overlap(ours: set[str], theirs: set[str]) -> float:
    """1 for the same words; over 0.8 where one holds all of the other and they make half of it."""
    shared = len(ours & theirs)
    return shared and 0.6 * shared / min(len(ours), len(theirs)) + 0.4 * shared / len(ours | theirs)
