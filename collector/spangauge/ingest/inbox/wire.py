"""Walks protobuf's encoding in place. The library would copy all that it parses."""

from collections.abc import Iterator

VARINT, DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


def varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends. A damaged one ends beyond the data."""
    if at < len(data) and data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    return 0, len(data) + 1


def fields_in(message: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's tag, its start, the start of its content, and its end. Raises ValueError at damage."""
    end = 0
    while (start := end) < len(message):
        tag, content = varint(message, start)
        if tag & 7 == DELIMITED:
            size, content = varint(message, content)
            end = content + size
        elif tag & 7 == VARINT:
            end = varint(message, content)[1]
        else:
            end = content + FIXED_SIZES.get(tag & 7, len(message))
        if end > len(message):
            raise ValueError("the message is damaged")
        yield tag, start, content, end


def delimited(tag: int, size: int) -> bytes:
    """What comes before content of this size. The tag must be below 128."""
    head = [tag]
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])
