"""What columns and arrays tend to be called, and what a cell's text can be."""

import re
from collections.abc import Sequence

ID = r"(node|vertex|user|paper)?[ _.-]?(id|name|key)|node|vertex"
LABEL = r"(.*[ _.:-])?(labels?|target)|(node[ _.-]?)?class|y"
ROW_NAMES = r"|Unnamed: 0(\.\d+)?|\.\.\.1|index|level_0"  # What pandas and R call their index.
NUMBER = "[+\N{MINUS SIGN}-]?" + r"(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?"
BOOLEANS = {"true", "false"}
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "\\n"}
MISSING |= {"unknown", "missing", "unlabeled", "unlabelled"}
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")
ADD_IDS = "add a column of ids, such as the row numbers from 0 if row i is node i"


def matches(pattern: str, text: str) -> bool:
    return re.fullmatch(pattern, text, re.IGNORECASE) is not None


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None


def as_number(text: str) -> float:
    return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def is_range(cells: Sequence[str]) -> bool:
    """Whether they run 0, 1, 2 or 1, 2, 3 and so on."""
    return any(all(c == str(i) for i, c in enumerate(cells, start)) for start in (0, 1))


def brief(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:37] + "...")


def refusal(questions: Sequence[tuple[str, str]], *problems: str) -> str:
    """Every problem, and then the flags that settle them."""
    asked, flags = zip(*questions, strict=True)
    return f"{'; '.join([*asked, *problems])}; pass {' '.join(flags)}"


def split_named(name: str) -> str | None:
    """The part of the split that a name such as valid_mask, is_test or idx_train stands for."""
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    affixes = r"^(is|in|mask|idx)[_. ]|[_. ](masks?(_0)?|idx|index|indices|ids|set)$"
    return SPLITS.get(re.sub(affixes, "", name))
