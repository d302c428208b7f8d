"""A file's content: inflated if it is compressed, and as UTF-8 if it is text."""

import bz2
import codecs
import io
import itertools
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from isal import igzip_lib

from rltoolkit import limits
from rltoolkit._files.inputs import File
from rltoolkit.errors import FormatError, Problem

#: What opening or reading a `File` can raise. zipfile uses RuntimeError for a password.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

# The libraries' own `open` would lose data: isal's drops what it last inflated of a cut file, and
# the other two take a damaged later stream for the end.
_INFLATERS: dict[str, Callable[[], Any]] = {
    "gzip": partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    "xz": partial(lzma.LZMADecompressor, memlimit=limits.DOCUMENT_BYTES),
    "bzip2": bz2.BZ2Decompressor,
}
_MAGIC = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<xz>\xfd7zXZ\x00)|(?P<bzip2>BZh[1-9]1AY&SY)")
_MAGIC_BYTES = 10
_CHUNK_BYTES = limits.MIB
# Each member's leftovers are copied, so small pieces keep a file of many members linear.
_COMPRESSED_PIECE_BYTES = 1 << 16
_NUL_RUN = re.compile(rb"\x00+")
_BOM_OF_JOINED_FILE = re.compile(r"(?:^|(?<=\}))\ufeff+", re.MULTILINE)


def byte_chunks(file: File, problems: list[Problem], limit: int) -> Iterator[bytes]:
    """The content in pieces of at most 1 MiB, inflated if it is compressed, whatever its name.

    A compressed stream that is cut short or corrupt yields what comes before, and one problem.
    An empty piece marks the end of each compressed stream in it.
    Raises `FormatError` once more than ``limit`` bytes have been inflated.
    """
    length = 0
    with file.open() as stream:
        first = stream.read(_CHUNK_BYTES)
        chunks: Iterator[bytes] = itertools.chain(
            [first], iter(lambda: stream.read(_CHUNK_BYTES), b"")
        )
        if magic := _MAGIC.match(first):
            stream.seek(0)
            chunks = _inflate(stream, str(magic.lastgroup), file, problems)
        for chunk in chunks:
            length += len(chunk)
            if length > limit and (magic or file.archive):
                raise _too_large(file, limit)
            yield chunk


def is_compressed(file: File) -> bool:
    with file.open() as stream:
        return bool(_MAGIC.match(stream.read(_MAGIC_BYTES)))


def read_bytes(file: File, problems: list[Problem]) -> bytes:
    """The whole content, inflated, up to `limits.DOCUMENT_BYTES`."""
    refuse_large_document(file)
    return b"".join(byte_chunks(file, problems, limits.DOCUMENT_BYTES))


def read_text(file: File, problems: list[Problem]) -> bytes:
    """A whole document as clean UTF-8 (see `text_blocks`), up to `limits.DOCUMENT_BYTES`."""
    refuse_large_document(file)
    return b"".join(_text_chunks(file, problems, limits.DOCUMENT_BYTES))


def text_blocks(file: File, problems: list[Problem]) -> Iterator[bytes]:
    """A log as blocks of whole lines, about 1 MiB each.

    Blocks are valid UTF-8 with ``\\n`` line ends and no BOM or NUL. Lines may be blank, and the
    last may lack its ``\\n``. Raises `FormatError` at a line over `limits.LINE_BYTES`.
    """
    unended, offset = b"", 0
    for chunk in _text_chunks(file, problems, limits.INFLATED_LOG_BYTES):
        first_end, last_end = chunk.find(b"\n"), chunk.rfind(b"\n") + 1
        if len(unended) + (first_end if last_end else len(chunk)) > limits.LINE_BYTES:
            raise FormatError(
                file,
                f"byte {offset:,}",
                f"a line is longer than the limit of {limits.LINE_BYTES // limits.MIB} MiB",
                "Check that this is a log with one record a line.",
            )
        if last_end:
            block, unended = unended + chunk[:last_end], chunk[last_end:]
            offset += len(block)
            yield block
        else:
            unended += chunk
    if unended:
        yield unended


def text_head(file: File, size: int = 16_384) -> bytes:
    """The start of the text, for telling formats apart. Empty if the file cannot be read."""
    try:
        return next(_text_chunks(file, [], limits.DOCUMENT_BYTES), b"").lstrip()[:size]
    except READ_ERRORS:
        return b""


def refuse_large_document(file: File) -> None:
    if file.size > limits.DOCUMENT_BYTES:
        raise _too_large(file, limits.DOCUMENT_BYTES)


def _too_large(file: File, limit: int) -> FormatError:
    what = f"the content is larger than the limit of {limit // limits.MIB:,} MiB"
    return FormatError(file, "size", what, "Check that it is a recording; if so, split it.")


def _inflate(
    stream: IO[bytes], packing: str, file: File, problems: list[Problem]
) -> Iterator[bytes]:
    inflater, data, inflated = None, b"", 0
    what, remedy = (
        f"the {packing} stream is unfinished",
        "If it is still being recorded, load it later.",
    )
    while True:
        if not data and (inflater is None or inflater.needs_input):
            data = stream.read(_COMPRESSED_PIECE_BYTES)
        if inflater is None:
            if not data:
                return
            if not (data := data.lstrip(b"\x00")):  # Padding may follow any member.
                continue
            inflater = _INFLATERS[packing]()
        try:
            piece = inflater.decompress(data, _CHUNK_BYTES)
        # isal's stub is wrong about its error, and bzip2's is an OSError.
        except (igzip_lib.IsalError, lzma.LZMAError, OSError) as error:  # type: ignore[misc]
            what, remedy = f"the {packing} data is corrupt ({error})", "Copy the file again."
            break
        if not (piece or data or inflater.eof):
            break
        if piece:
            inflated += len(piece)
            yield piece
        if inflater.eof and inflated:
            yield b""
        data, inflater = (inflater.unused_data, None) if inflater.eof else (b"", inflater)
    place = f"byte {inflated:,} after inflating"
    problems.append(Problem(str(file), place, what, "whatever followed", remedy))


def _text_chunks(file: File, problems: list[Problem], limit: int) -> Iterator[bytes]:
    chunks = byte_chunks(file, problems, limit)
    first = next(chunks, b"")
    # A power cut leaves runs of NUL, which at the start would pass for UTF-32.
    encoding = json.detect_encoding(first) if any(first[:2]) else "utf-8"
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)
    for chunk in itertools.chain([first], chunks):
        text = decoder.decode(chunk)
        if "\ufeff" in text:
            text = _BOM_OF_JOINED_FILE.sub("", text)
        try:
            chunk = text.encode("utf-8")
        except UnicodeEncodeError:
            chunk = text.encode("utf-8", "replace")
            what, lost = "some bytes are not UTF-8", "those characters, which read as ?"
            problem = Problem(str(file), "text", what, lost, "Save the file as UTF-8.")
            problems += [] if problem in problems else [problem]
        yield _NUL_RUN.sub(b"\n", chunk) if b"\x00" in chunk else chunk
