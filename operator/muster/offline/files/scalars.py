"""What an unquoted YAML scalar means to kubectl, which follows neither YAML 1.1 nor 1.2 exactly.

As in 1.1, `yes` and `off` are booleans and `010` is octal. As in 1.2, `1e3` is a number, while `1:30` and
dates are strings. The result is always something that JSON can hold.
"""

import math
import re

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in ((True, "y,yes,true,on"), (False, "n,no,false,off"), (None, ",~,null"))
    for word in words.split(",")
    for spelling in (word, word.capitalize(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_INTEGER = 70


def plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if len(digits) <= _LONGEST_INTEGER and (match := _INTEGER.fullmatch(digits)):
        value = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= value < 2**64:
            return value
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return number(digits)
    return text


def number(text: str) -> int | float:
    """`2.0` and `1e3` reach the API server as integers."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
