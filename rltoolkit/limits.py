"""Sizes past which input is refused. Each is far above what the games write."""

MIB = 1 << 20

#: One line of a log, in bytes.
LINE_BYTES = 4 * MIB
#: Brackets inside brackets, in a line or a JSON document.
NESTING = 100
#: Lines of one NTT recording that cannot be read. The rest of it is then left unread.
UNREADABLE_LINES = 100_000
#: One protobuf message, in bytes.
MESSAGE_BYTES = 8 * MIB
#: A replay or JSON document, which is held in memory whole, after decompression.
DOCUMENT_BYTES = 1024 * MIB
#: A log, which is read a block at a time, after decompression. Plain logs have no limit.
INFLATED_LOG_BYTES = 4096 * MIB
#: A compressed tar, which is inflated into a temporary file.
UNPACKED_BYTES = 4096 * MIB
#: Files in an archive.
ARCHIVE_FILES = 1_000_000
