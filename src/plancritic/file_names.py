"""Names for files, from users' text."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

_SLUG_CHARACTERS, _NAME_BYTES = 48, 200


def slug(text: str) -> str:
    """A short name for a file, from any text."""
    return safe_name("-".join(re.findall(r"[^\W_]+", text.lower()))[:_SLUG_CHARACTERS]) or "clip"


def safe_name(name: str) -> str:
    """As near to the name as stays inside a folder on every system. It may be empty."""
    letters = unicodedata.normalize("NFC", name)
    name = "".join(c if unicodedata.category(c)[0] in "LMN" or c in " _.,()+&'-" else "-" for c in letters)
    name = name.encode()[:_NAME_BYTES].decode(errors="ignore").strip(" .-")
    return f"_{name}" if re.match(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", name, re.IGNORECASE) else name


def numbered(folder: Path, stem: str, suffix: str) -> Iterator[Path]:
    """a.wav, a_2.wav, a_3.wav and so on."""
    return (folder / f"{stem}{f'_{copy}' * (copy > 1)}.{suffix}" for copy in itertools.count(1))
