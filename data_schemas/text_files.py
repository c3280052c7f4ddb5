"""Opening a user's file."""

import gzip
import io
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from .errors import InputError

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_POINTERS = (b"/annex/objects/", b"version https://git-lfs")


def read_content(path: Path) -> bytes:
    """A file's bytes, unless it only stands for content that was never fetched."""
    remedy = f"Fetch it with `datalad get`, `git annex get` or `git lfs pull`: {path}"
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix == ".gz" else content
    except (OSError, EOFError) as error:
        if path.is_symlink() and not path.exists():
            if "annex" in str(path.readlink()):
                raise InputError(f"{path.name} is a git-annex link with no content. {remedy}") from None
            raise InputError(f"{path} is a link to {path.readlink()}, which is missing. Restore it.") from None
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}. Check it.") from None
    if len(content) < 1024 and any(pointer in content.partition(b"\n")[0] for pointer in _POINTERS):
        raise InputError(f"{path.name} is a git-annex or Git LFS pointer with no content. {remedy}")
    return content


def open_text(path: Path) -> TextIO:
    """A file as text, in whichever encoding it was saved."""
    content = read_content(path)
    match = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=1, steps=1, chunk_size=64, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text, or a table as xlsx.")
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    return io.TextIOWrapper(io.BytesIO(content), encoding=encoding, newline="")
