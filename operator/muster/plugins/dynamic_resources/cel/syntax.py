"""From the text of an expression to its tree."""

import re
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from muster.plugins.dynamic_resources.cel.values import Uint

_QUOTED = "|".join(
    [
        *(rf"[rR]{quote * 3}.*?{quote * 3}" for quote in "\"'"),
        *(rf"[rR]{quote}[^{quote}\n\r]*{quote}" for quote in "\"'"),
        *(rf"{quote * 3}(?:\\.|[^\\])*?{quote * 3}" for quote in "\"'"),
        *(rf"{quote}(?:\\.|[^\\{quote}\n\r])*{quote}" for quote in "\"'"),
    ]
)
_GRAMMAR = rf"""
?expression: or | or "?" or ":" expression -> conditional
?or: and ("||" and)*
?and: relation ("&&" relation)*
?relation: sum | relation (COMPARE | IN) sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: unary | product MULTIPLY unary -> binary
?unary: member | NOT unary -> prefix | MINUS unary -> prefix
?member: primary
    | member "." [OPTIONAL] NAME -> select
    | member "." [OPTIONAL] NAME "(" arguments ")" -> method
    | member "[" [OPTIONAL] expression "]" -> index
?primary: "(" expression ")"
    | "."? NAME -> name
    | "."? NAME "(" arguments ")" -> function
    | "[" (element ("," element)*)? ","? "]" -> elements
    | "{{" (entry ("," entry)*)? ","? "}}" -> entries
    | NUMBER -> number
    | TEXT -> text
arguments: (expression ("," expression)*)?
element: [OPTIONAL] expression
entry: [OPTIONAL] expression ":" expression

COMPARE: /[<>]=?|[=!]=/
IN: /in\b/
PLUS: "+"
MINUS: "-"
MULTIPLY: /[*\/%]/
NOT: "!"
OPTIONAL: "?"
NAME: /[_a-zA-Z][_a-zA-Z0-9]*/
NUMBER.2: /0x[0-9a-fA-F]+[uU]?|[0-9]+[uU]|([0-9]*\.)?[0-9]+([eE][-+]?[0-9]+)?/
TEXT.2: /[bB]?(?:{_QUOTED})/s
IGNORED.3: /[\t\n\f\r ]+|\/\/[^\n]*/
%ignore IGNORED
"""
_ESCAPE = re.compile(
    r"\\(?:([0-3][0-7]{2})|[xX]([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.S
)
_ESCAPED = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_KEYWORDS = {"true": True, "false": False, "null": None}


class Node(NamedTuple):
    """One operation, with its operands.

    | kind     | value                      | operands                               |
    | literal  | the value                  |                                        |
    | name     | the name                   |                                        |
    | index    | whether it is optional     | the container and the key, or field    |
    | call     | the function or operator   | the arguments                          |
    | method   | the function               | the receiver, and then the arguments   |
    | list     | which are optional         | the elements                           |
    | map      | which entries are optional | keys and values in turn                |
    """

    kind: str
    value: Any
    operands: tuple["Node", ...] = ()


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    def conditional(self, *operands: Node) -> Node:
        return Node("call", "?:", operands)

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        """Also gets the rules whose names are keywords in Python."""
        if symbol := {"or": "||", "and": "&&"}.get(data):
            return Node("call", symbol, tuple(children))
        return super().__default__(data, children, meta)  # type: ignore[no-untyped-call]

    def binary(self, left: Node, symbol: Token, right: Node) -> Node:
        return Node("call", str(symbol), (left, right))

    def prefix(self, symbol: Token, operand: Node) -> Node:
        if symbol == "-" and operand.kind == "literal" and type(operand.value) is int and operand.value > 0:
            return Node("literal", -operand.value)  # The lowest int has no positive counterpart.
        return Node("call", str(symbol), (operand,))

    def select(self, target: Node, optional: Token | None, field: Token) -> Node:
        return self.index(target, optional, Node("literal", str(field)))

    def index(self, target: Node, optional: Token | None, key: Node) -> Node:
        return Node("index", bool(optional), (target, key))

    def method(self, target: Node, _: Token | None, name: Token, arguments: tuple[Node, ...]) -> Node:
        return Node("method", str(name), (target, *arguments))

    def function(self, name: Token, arguments: tuple[Node, ...]) -> Node:
        return Node("call", str(name), arguments)

    def name(self, name: Token) -> Node:
        return Node("literal", _KEYWORDS[name]) if name in _KEYWORDS else Node("name", str(name))

    def arguments(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    element = entry = arguments

    def elements(self, *items: tuple[Any, ...]) -> Node:
        return Node("list", [bool(item[0]) for item in items], tuple(item[1] for item in items))

    def entries(self, *items: tuple[Any, ...]) -> Node:
        operands = tuple(operand for item in items for operand in item[1:])
        return Node("map", [bool(item[0]) for item in items], operands)

    def number(self, token: Token) -> Node:
        digits = token.rstrip("uU")
        if not (digits.startswith("0x") or digits.isdigit()):
            return Node("literal", float(digits))
        value = int(digits, 16 if digits.startswith("0x") else 10)
        return Node("literal", value if digits == token else Uint(value))

    def text(self, token: Token) -> Node:
        quoted = token.lstrip("bBrR")
        prefix = token[: -len(quoted)].lower()
        width = 3 if quoted[:3] in ('"""', "'''") else 1
        body = quoted[width:-width].replace("\r\n", "\n").replace("\r", "\n")
        if "b" in prefix:
            body = body.encode().decode("latin-1")  # One character a byte, as its escapes are.
        if "r" not in prefix:
            body = _ESCAPE.sub(_unescaped, body)
        return Node("literal", body.encode("latin-1") if "b" in prefix else body)


def _unescaped(match: re.Match[str]) -> str:
    octal, *hexadecimal, letter = match.groups("")
    if not letter:
        return chr(int(octal, 8) if octal else int("".join(hexadecimal), 16))
    if letter not in _ESCAPED:
        raise ValueError(f"{match[0]!r} is not an escape sequence")
    return _ESCAPED[letter]


_parser = Lark(_GRAMMAR, start="expression", parser="lalr", transformer=_Builder())
_TOKEN = re.compile(rf"//[^\n]*|[bB]?(?:{_QUOTED})|(\w+)\s*\(|\w+|\S", re.S)


def parse(expression: str) -> Node:
    """Raises ValueError."""
    try:
        tree: Any = _parser.parse(expression)
    except UnexpectedInput as error:
        raise ValueError(f"cannot read it beyond line {error.line}, column {error.column}") from None
    assert isinstance(tree, Node)
    return tree


def scan(expression: str) -> tuple[int, list[str]]:
    """Roughly how many tokens it has, and the functions that it calls, for a small part of a parse's cost."""
    tokens = _TOKEN.findall(expression)
    return len(tokens), [name for name in dict.fromkeys(tokens) if name and name != "in"]
