"""Labels as they may appear in BIDS file names, and their natural order."""

import hashlib
import re
import unicodedata

LONGEST_LABEL = 48


def bids_label(text: str) -> str:
    """Letters and digits only, in camel case: "sr-self" becomes "srSelf".

    Text too long for a file name, or in another script, ends in a hash of itself, so that it stays distinct.
    """
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    first, *rest = re.findall(r"[A-Za-z0-9]+", bare) or [""]
    label = first + "".join(word[0].upper() + word[1:] for word in rest)
    if label and len(label) <= LONGEST_LABEL and not any(letter.isalnum() and not letter.isascii() for letter in bare):
        return label
    return label[: LONGEST_LABEL - 8] + hashlib.sha256(text.encode()).hexdigest()[:8]


def participant_label(text: str) -> str:
    """The BIDS participant_id of a label, with or without its prefix: "07" becomes "sub-07"."""
    return "sub-" + bids_label(re.sub(r"(?i)^sub-", "", text.strip()))
