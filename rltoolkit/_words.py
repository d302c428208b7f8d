"""The one rule of search: each word must be found, whatever its case, accents or script."""

from anyascii import anyascii

_MOST_WORDS = 12


def folded(text: str) -> str:
    """In lower-case ASCII: Łukasz as lukasz."""
    return str(anyascii(text)).lower()


def words_of(search: str) -> list[str]:
    return [folded(word) or word for word in search.split()[:_MOST_WORDS]]
