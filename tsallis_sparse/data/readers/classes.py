"""Which class a label's text stands for, and which texts mean that there is no label."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tsallis_sparse._util.messages import some
from tsallis_sparse.data.dataset import UNLABELLED
from tsallis_sparse.data.readers.choices import Choices
from tsallis_sparse.data.readers.words import BOOLEANS, MISSING, as_number, is_number

# By their exact spelling: Nan is also a province.
_NO_LABEL = r"|NaN|nan|NAN|null|NULL|#?N/A|n/a|<NA>|\\N|#[A-Z/0]+[!?]|[Uu]nlabell?ed"
_PLACEHOLDERS = (-9999, -999, -100, -99, -9, -1, 99, 255, 999, 9999)


class Classes(NamedTuple):
    names: list[str]  # Sorted, numbers by value, so that the rows' order does not matter.
    of_text: dict[str, int]  # -1 for no label.
    notes: list[str]
    questions: list[tuple[str, str]]  # What is ambiguous, and a flag that settles it.


def classes_of(counts: Mapping[str, int], chosen: Choices) -> Classes:
    """From the number of labels with each text."""
    told = {_spelling(mark) if is_number(mark) else mark for mark in chosen.marks}
    given = [t for t in counts if (_spelling(t) if is_number(t) else t) not in told]
    marks, unclear = _marks(given, chosen.kept)
    notes = [f"{some(marks)} read as no label, not as a class (--keep-classes)"] if marks else []
    questions = []
    if unclear:
        problem = f"{some(unclear)} may be a class or mean no label"
        keep = _flag("keep-classes", [*chosen.kept, *unclear])
        flag = _flag("unlabelled", [*chosen.marks, *unclear])
        questions.append((f"{problem} (for a class, give {keep} in place of --unlabelled)", flag))
    alike: dict[object, list[str]] = {}
    for text in sorted({*given} - {"", *marks, *unclear}, key=lambda text: (-counts[text], text)):
        alike.setdefault((text,) if text in chosen.kept else _spelling(text), []).append(text)
    several = [texts for texts in alike.values() if len(texts) > 1]
    notes += [f"{some(texts)} read as one class" for texts in several]
    if codes := [text for texts in several if not _are_one(texts) for text in texts]:
        problem = f"{some(codes)} may be different classes or not (if not, spell them alike)"
        questions.append((problem, _flag("keep-classes", [*chosen.kept, *codes])))
    groups = sorted(alike.values())
    if all(is_number(texts[0]) for texts in groups):
        groups.sort(key=lambda texts: as_number(texts[0]))
    of_text = dict.fromkeys(counts, UNLABELLED)
    of_text |= {text: number for number, texts in enumerate(groups) for text in texts}
    return Classes([texts[0] for texts in groups], of_text, notes, questions)


def find_classes(texts: Collection[str], names: Sequence[str]) -> dict[str, int]:
    """Each text's place among a graph's classes, or -1 for a mark. Other texts are left out."""
    exact = {name: number for number, name in enumerate(names)}
    alike: dict[object, list[int]] = {}
    for number, name in enumerate(names):
        alike.setdefault(_spelling(name), []).append(number)
    are_signs = {_spelling(text) for text in texts if is_number(text)} == {-1, 1}
    found = {}
    for text in texts:
        bare = text.removeprefix("'")  # Our own files have it before what looks like a formula.
        key = _spelling(bare)
        if text in exact or bare in exact:
            found[text] = exact[text if text in exact else bare]
        elif key in alike:
            if len(alike[key]) == 1 and not _is_code(key):
                found[text] = alike[key][0]
        elif re.fullmatch(_NO_LABEL, bare) or key in MISSING or (key == -1 and not are_signs):
            found[text] = UNLABELLED
    return found


def _marks(texts: list[str], kept: Collection[str]) -> tuple[list[str], list[str]]:
    """The texts that mean no label, and those that may."""
    sure = [text for text in texts if re.fullmatch(_NO_LABEL, text)]
    keys = {text: _spelling(text) for text in texts if text not in sure}
    numbers = {key for key in keys.values() if isinstance(key, float)}
    rest = {*keys.values()} - MISSING
    has_names = not rest or not rest <= numbers | BOOLEANS
    others = numbers - {*_PLACEHOLDERS}
    counts_from_0 = len(others) > 1 and min(others) == 0
    unclear = []
    for text, key in keys.items():
        if (text == "NA" and not has_names) or (key == -1 and counts_from_0):
            sure.append(text)
        elif key == -1 and others == {1} and not has_names:
            continue
        elif key in MISSING or (isinstance(key, float) and _stands_out(key, numbers)):
            unclear.append(text)
    return [t for t in sure if t and t not in kept], [t for t in unclear if t not in kept]


def _stands_out(number: float, numbers: set[float]) -> bool:
    """As a placeholder does, unlike the 99 of a hundred classes or the -1 of a scale from -2."""
    if number not in _PLACEHOLDERS:
        return False
    if number == -1:
        return -2 not in numbers
    return not any(0.5 < other / number < 2 for other in numbers - {number, *_PLACEHOLDERS})


def _spelling(text: str) -> str | float:
    """What the spellings of one class share."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return as_number(plain) if is_number(plain) else plain.rstrip(".")


def _is_code(key: str | float) -> bool:
    """Capitals can matter in these: the ratings Aa and AA, or the genotypes AaBb and AABB."""
    if isinstance(key, float) or key == "no":
        return False
    return sum(map(str.isalpha, key)) < 3 or re.fullmatch(r"((.)\2++)+", key) is not None


def _are_one(texts: list[str]) -> bool:
    """1 and 1.0 are, but 1.1 and 1.10, or 1 and 01, may be codes."""
    if is_number(texts[0]):
        return all(re.fullmatch(r"\D?(0|[1-9]\d*)([.,]0+|(\.\d+)?e\+\d+)?", text) for text in texts)
    return not _is_code(_spelling(texts[0]))


def _flag(name: str, texts: Sequence[str]) -> str:
    return f"--{name}={shlex.quote(','.join(texts))}"
