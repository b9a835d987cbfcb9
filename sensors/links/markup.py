"""Finds the links in HTML and Markdown, with their exact places, which no parser's tree keeps.

Every pattern here is possessive or bounded, so time grows in step with the text.
"""

import html
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_INSIDE_TAG = r"""(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+"""
_MARKUP = re.compile(
    r"<(?!/|\w\w?+>)(?:"  # an end tag or a bare <p> holds no link, and saying so first saves time
    r"!--(?:-?>|.*?(?:--!?>|\Z))"
    rf"|(?P<raw>script|style|textarea|title|xmp)(?=[\s/>])(?P<raw_attributes>{_INSIDE_TAG})"
    r".*?(?:</(?P=raw)(?=[\s/>])|\Z)"
    rf"|(?P<tag>[a-z][^\s/>]*+)(?P<attributes>{_INSIDE_TAG}))",
    re.I | re.S | re.A,
)
_BASE = re.compile("<base", re.I)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?+""", re.A)
_SRCSET_ENTRY = re.compile(r"([^\s,](?:,*+[^\s,])*+)(?:\s[^,]*+)?+", re.A)
_ANCHOR_END = re.compile(r"</a\s*+>", re.I)
_TAG = re.compile(r"<[^<>]*+>")
_TITLE = re.compile(r"<(?:title|h1)[^<>]*+>\s*+([^<]++)|^(?:title:|# )[ \t]*+(.++)", re.I | re.M)

_ENTITY = r"&(?:\w++|#\d{1,7}+|#[xX][\da-fA-F]{1,6}+);"
_HTML_ESCAPE = re.compile(_ENTITY)
_MARKDOWN_ESCAPE = re.compile(rf"{_ENTITY}|\\[!-/:-@\[-`{{-~]")
_CODE_SPAN = re.compile(r"(?<![`\\])(`++)(?:[^\n]|\n(?![ \t\r]*+\n)){1,2000}?(?<!`)\1(?!`)")
_BRACKET = re.compile(r"\\.|[\[\]]|\n[ \t\r]*+\n")
_URL_CHARACTER = r"(?:\\.|[^\s()])"
_DESTINATION = rf"(?:<([^<>\n]*+)>|((?:{_URL_CHARACTER}++|\({_URL_CHARACTER}*+\))++))"
_LINK_TITLE = r"""(?:"(?:\\.|[^"])*+"|'(?:\\.|[^'])*+'|\([^()]*+\))"""
_INLINE = re.compile(rf"\(\s*+{_DESTINATION}(?:\s++{_LINK_TITLE})?+\s*+\)")
_DEFINITION = re.compile(rf"^[ \t>]*+\[(?!\^)([^\[\]]{{1,999}}+)\]:\s*+{_DESTINATION}", re.M)
_AUTOLINK = re.compile(r"<(https?://[^\s<>]++)>", re.I)
# What follows these is indented, yet no code: an admonition, a tab, a definition, a footnote.
_CONTAINER = re.compile(
    r"""\A([ \t>]*+)(?:!!! ?(?=\w)|\?\?\?\+?+ |===[!+]*+ (?=")|:[ \t]++|\[\^[^\]]++\]:[ \t]*+)"""
)
_LONGEST_LABEL = 999  # as in CommonMark


class Link(NamedTuple):
    start: int  # of the URL, in characters
    end: int
    whole_start: int  # of the tag or the brackets
    whole_end: int
    markdown: bool = False  # backslashes escape


class Links(NamedTuple):
    links: list[Link]
    base: str = ""  # the URL of <base>


def in_html(text: str) -> Links:
    links, bases = [], []
    for tag in _MARKUP.finditer(text):
        if not tag.lastgroup:
            continue
        for attribute in _ATTRIBUTE.finditer(text, *tag.span(tag.lastgroup)):
            name, value = attribute[1].lower(), attribute.lastindex or 1
            if value == 1 or name not in ("href", "src", "srcset"):
                continue
            whole = tag.start(), tag.end(tag.lastgroup) + 1
            if name == "srcset":
                entries = _SRCSET_ENTRY.finditer(text, *attribute.span(value))
                links += [Link(*entry.span(1), *whole) for entry in entries]
            elif (tag["tag"] or "").lower() == "base":
                bases.append(unescape(attribute[value]))
            else:
                links.append(Link(*attribute.span(value), *whole))
    return Links(links, bases[0] if bases else "")


def attribute_lists(text: str) -> set[str]:
    """What stands between the name and the end of each tag that `in_html` looks at."""
    return {raw_attributes or attributes for _, raw_attributes, _, attributes in _MARKUP.findall(text)}


def may_have_base(text: str) -> bool:
    return bool(_BASE.search(text))


def in_markdown(text: str) -> Links:
    text = _CODE_SPAN.sub(_blank, _without_code_blocks(text))
    links = in_html(text).links
    text = _MARKUP.sub(lambda found: found[0] if found["tag"] else _blank(found), text)
    links += [Link(*found.span(1), *found.span()) for found in _AUTOLINK.finditer(text)]

    definitions: dict[str, Link] = {}
    for found in _DEFINITION.finditer(text):
        link = Link(*found.span(found.lastindex or 0), *found.span(), markdown=True)
        definitions.setdefault(_label(found[1]), link)
    text = _DEFINITION.sub(_blank, text)
    for opening, after in _bracket_pairs(text):
        if inline := _INLINE.match(text, after):
            links.append(Link(*inline.span(inline.lastindex or 0), opening, inline.end(), markdown=True))
        elif after - opening <= _LONGEST_LABEL and (
            used := definitions.pop(_label(text[opening:after]), None)
        ):
            links.append(used)
    return Links(sorted(set(links)))


def escapes(markdown: bool) -> re.Pattern[str]:
    return _MARKDOWN_ESCAPE if markdown else _HTML_ESCAPE


def unescape(written: str, markdown: bool = False) -> str:
    return escapes(markdown).sub(lambda it: it[0][1] if it[0][0] == "\\" else html.unescape(it[0]), written)


def url_of(text: str, link: Link) -> str:
    url = text[link.start : link.end]
    return unescape(url, link.markdown) if "&" in url or "\\" in url else url


def as_written(text: str, link: Link) -> str:
    """The link with its text, if that is short; else as much around the URL as is."""
    end = link.whole_end
    is_anchor = text[link.whole_start : link.whole_start + 3].lower().rstrip() == "<a"
    if is_anchor and (closing := _ANCHOR_END.search(text, end, end + 120)):
        end = closing.end()
    return text[max(link.whole_start, link.start - 80) : min(end, link.end + 130, link.start + 400)].strip()


def words_of(text: str, link: Link) -> str:
    """What a reader sees of the link."""
    written = as_written(text, link)
    return html.unescape(_TAG.sub(" ", written.partition("]")[0].lstrip("[") if link.markdown else written))


def title_of(text: str) -> str:
    found = _TITLE.search(text)
    return " ".join(html.unescape(found[1] or found[2]).split()).strip("\"'")[:80] if found else ""


def _bracket_pairs(text: str) -> Iterator[tuple[int, int]]:
    opened: list[int] = []
    for mark in _BRACKET.finditer(text):
        if mark[0] == "[":
            opened.append(mark.start())
        elif mark[0] == "]" and opened:
            yield opened.pop(), mark.end()
        elif mark[0][0] == "\n":
            opened.clear()


def _label(text: str) -> str:
    return " ".join(text.strip("[]").split()).casefold()


def _blank(found: re.Match[str]) -> str:
    return " " * len(found[0])


def _without_code_blocks(text: str) -> str:
    if not any(sign in text for sign in ("```", "~~~", "    ", "\t")):  # parsing is most of a page's cost
        return text
    lines = re.findall(r"[^\r\n]*+(?:\r\n?|\n|\Z)", text)
    as_list_items = "".join(_CONTAINER.sub(r"\1-   ", line) for line in lines)
    for token in _block_parser().parse(as_list_items):
        if token.type in ("fence", "code_block") and token.map:
            for number in range(*token.map):
                lines[number] = " " * (len(lines[number]) - 1) + "\n"
    return "".join(lines)


@cache
def _block_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # a site of plain HTML never pays for it

    return MarkdownIt("commonmark").disable("inline")
