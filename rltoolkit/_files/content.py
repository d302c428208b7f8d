"""A file's content, whatever happened to it on the way: packing, UTF-16, BOMs, NULs, CRLF."""

import bz2
import codecs
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from isal import isal_zlib

from rltoolkit import limits
from rltoolkit._files.checksums import Checksum
from rltoolkit._files.inputs import File
from rltoolkit.errors import FormatError, Problem

#: What opening or reading a `File` can raise. zipfile uses RuntimeError for a password.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_GZIP_WINDOW = 31
_INFLATERS: dict[str, Callable[[], Any]] = {
    "gzip": partial(isal_zlib.decompressobj, _GZIP_WINDOW),
    "xz": partial(lzma.LZMADecompressor, memlimit=limits.DOCUMENT_BYTES),
    "bzip2": bz2.BZ2Decompressor,
}
_MAGIC = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<xz>\xfd7zXZ\x00)|(?P<bzip2>BZh[1-9]1AY&SY)")
_MAGIC_BYTES = 10
# A larger file that its reader did not read through, such as a video, is known by samples.
_SAMPLES, _SAMPLE_BYTES = 64, 1 << 18
_CHUNK_BYTES = limits.MIB
# Each member's leftovers are copied, so small pieces keep a file of many members linear.
_COMPRESSED_PIECE_BYTES = 1 << 16
_NUL_RUN = re.compile(rb"\x00+")
_BOM_AT_LINE_START = re.compile(rb"^(?:\xef\xbb\xbf)+", re.MULTILINE)
_BOM_AFTER_UNENDED_LINE = re.compile(rb"(?<=\})(?:\xef\xbb\xbf)+(?=\{)")


def byte_chunks(file: File, problems: list[Problem], limit: int) -> Iterator[bytes]:
    """The content in pieces of at most 1 MiB, inflated if it is compressed, whatever its name.

    A compressed stream that is cut short or corrupt yields what comes before, and one problem.
    Raises `FormatError` once more than ``limit`` bytes have been inflated.
    """
    checksum = Checksum()
    damage: list[Problem] = []
    with file.open() as stream:
        first = stream.read(_CHUNK_BYTES)
        chunks: Iterator[bytes] = itertools.chain(
            [first], iter(lambda: stream.read(_CHUNK_BYTES), b"")
        )
        if magic := _MAGIC.match(first):
            chunks = _inflate(chunks, str(magic.lastgroup), file, damage)
        for chunk in chunks:
            checksum.update(chunk)
            if checksum.length > limit and (magic or file.archive):
                raise _too_large(file, limit)
            yield chunk
    problems += damage
    file._checksums.append(" ".join([str(checksum), *(problem.what for problem in damage)]))


def is_compressed(file: File) -> bool:
    with file.open() as stream:
        return bool(_MAGIC.match(stream.read(_MAGIC_BYTES)))


def checksum_of(file: File) -> str:
    """The same for the same content, under any name and in any packing. Free once it was read."""
    if not file._checksums:
        if (size := file.size) > _SAMPLES * _SAMPLE_BYTES:
            return f"{size:x}-{_checksum_of_samples(file, size)}"
        for _ in byte_chunks(file, [], limits.DOCUMENT_BYTES):
            pass
    return file._checksums[-1]


def _checksum_of_samples(file: File, size: int) -> Checksum:
    checksum = Checksum()
    with file.open() as stream:
        for number in range(_SAMPLES):
            stream.seek((size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
            checksum.update(stream.read(_SAMPLE_BYTES))
    return checksum


def read_bytes(file: File, problems: list[Problem]) -> bytes:
    """The whole content, inflated, up to `limits.DOCUMENT_BYTES`."""
    _refuse_large_document(file)
    return b"".join(byte_chunks(file, problems, limits.DOCUMENT_BYTES))


def read_text(file: File, problems: list[Problem]) -> bytes:
    """A whole document as clean UTF-8 (see `text_blocks`), up to `limits.DOCUMENT_BYTES`."""
    _refuse_large_document(file)
    chunks = _as_utf8(byte_chunks(file, problems, limits.DOCUMENT_BYTES))
    return _mend_encoding(b"".join(chunks), file, problems)


def text_blocks(file: File, problems: list[Problem]) -> Iterator[bytes]:
    """A log as blocks of whole lines, about 1 MiB each.

    Blocks are valid UTF-8 with ``\\n`` line ends and no BOM or NUL. Lines may be blank, and the
    last may lack its ``\\n``. Raises `FormatError` at a line over `limits.LINE_BYTES`.
    """
    unended, offset = b"", 0
    for chunk in _as_utf8(byte_chunks(file, problems, limits.INFLATED_LOG_BYTES)):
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
            yield _mend_encoding(block, file, problems)
        else:
            unended += chunk
    if unended:
        yield _mend_encoding(unended, file, problems)


def text_head(file: File, size: int = 16_384) -> bytes:
    """The start of the text, for telling formats apart. Empty if the file cannot be read."""
    try:
        chunk = next(_as_utf8(byte_chunks(file, [], limits.DOCUMENT_BYTES)), b"")
    except READ_ERRORS:
        return b""
    return chunk.removeprefix(codecs.BOM_UTF8).lstrip()[:size]


def _refuse_large_document(file: File) -> None:
    if file.size > limits.DOCUMENT_BYTES:
        raise _too_large(file, limits.DOCUMENT_BYTES)


def _too_large(file: File, limit: int) -> FormatError:
    what = f"the content is larger than the limit of {limit // limits.MIB:,} MiB"
    return FormatError(file, "size", what, "Check that it is a recording; if so, split it.")


def _inflate(
    chunks: Iterator[bytes], packing: str, file: File, problems: list[Problem]
) -> Iterator[bytes]:
    inflater: Any = None
    inflated = 0

    def report(what: str, remedy: str) -> None:
        place = f"byte {inflated:,} after inflating"
        problems.append(Problem(str(file), place, what, "whatever followed", remedy))

    for chunk in chunks:
        for start in range(0, len(chunk), _COMPRESSED_PIECE_BYTES):
            data = chunk[start : start + _COMPRESSED_PIECE_BYTES]
            while data or inflater:
                if inflater is None:
                    if not (data := data.lstrip(b"\x00")):
                        break
                    inflater = _INFLATERS[packing]()
                try:
                    piece = inflater.decompress(data, _CHUNK_BYTES)
                # isal's stub is wrong about its error, and bzip2's is an OSError.
                except (isal_zlib.error, lzma.LZMAError, OSError) as error:  # type: ignore[misc]
                    report(f"the {packing} data is corrupt ({error})", "Copy the file again.")
                    return
                if piece:
                    inflated += len(piece)
                    yield piece
                if inflater.eof:
                    data, inflater = inflater.unused_data, None
                    continue
                data = getattr(inflater, "unconsumed_tail", b"")  # The others keep it inside.
                if not data and len(piece) < _CHUNK_BYTES:
                    break
    if inflater is not None:
        report(
            f"the {packing} stream is unfinished", "If it is still being recorded, load it later."
        )


def _utf16_flavour(start: bytes) -> str | None:
    if start.startswith(codecs.BOM_UTF16_LE) or re.match(rb"[^\x00]\x00[^\x00]\x00", start):
        return "utf-16-le"
    if start.startswith(codecs.BOM_UTF16_BE) or re.match(rb"\x00[^\x00]\x00[^\x00]", start):
        return "utf-16-be"
    return None


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Transcode UTF-16, and turn CR, CRLF and runs of NUL into one line end each."""
    first = next(chunks, b"")
    flavour = _utf16_flavour(first)
    decoder = codecs.getincrementaldecoder(flavour)("replace") if flavour else None
    ended_in_cr = False
    for chunk in itertools.chain([first], chunks):
        if decoder:
            chunk = decoder.decode(chunk).encode("utf-8")
        if ended_in_cr:
            chunk = chunk.removeprefix(b"\n")
        ended_in_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if b"\x00" in chunk:
            chunk = _NUL_RUN.sub(b"\n", chunk)
        yield chunk


def _mend_encoding(text: bytes, file: File, problems: list[Problem]) -> bytes:
    if text.isascii():
        return text
    if codecs.BOM_UTF8 in text:
        text = _BOM_AFTER_UNENDED_LINE.sub(b"\n", _BOM_AT_LINE_START.sub(b"", text))
    try:
        text.decode("utf-8")
    except UnicodeDecodeError:
        problem = Problem(
            str(file),
            "text",
            "some bytes are not UTF-8, and were read as Windows-1252",
            "perhaps the spelling of names",
            "Save the file as UTF-8.",
        )
        if problem not in problems:
            problems.append(problem)
        return b"\n".join(map(_line_as_utf8, text.split(b"\n")))
    return text


def _line_as_utf8(line: bytes) -> bytes:
    try:
        line.decode("utf-8")
    except UnicodeDecodeError:
        return line.decode("cp1252", "replace").encode("utf-8")
    return line
