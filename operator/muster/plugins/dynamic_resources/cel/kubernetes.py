"""Kubernetes' own types: quantities, semantic versions, IP addresses and CIDRs."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from muster.api.quantity import BINARY_SUFFIXES, nanos
from muster.plugins.dynamic_resources.cel.values import Opaque, Overload

_SPELLING = re.compile(r"[-+]?0*([0-9]*)\.?([0-9]*)(.*)")
_NANO = 10**9

_NUMBER = "(0|[1-9][0-9]*)"
_WORDS = r"[-0-9A-Za-z]+(?:\.[-0-9A-Za-z]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_LOOSE_SEMVER = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")


@dataclass(frozen=True, order=True, slots=True)
class Quantity(Opaque):
    nanos: int
    is_spelt_whole: bool = field(default=True, compare=False)
    """Kubernetes judges by the spelling, so that neither 1000m nor 1.5Gi is an integer to it."""

    @classmethod
    def parse(cls, text: str) -> "Quantity":
        size = nanos(text)
        whole, fraction, suffix = _SPELLING.findall(text)[0]
        if suffix in BINARY_SUFFIXES:
            return cls(size, not fraction and len(whole) < 15 - BINARY_SUFFIXES[suffix] * 3 // 10)
        last_digit = nanos(f"0.{'0' * (len(fraction) - 1)}1{suffix}" if fraction else f"1{suffix}")
        return cls(size, last_digit >= _NANO and len(whole + fraction) <= 18)

    def is_integer(self) -> bool:
        return self.is_spelt_whole and -(2**63) <= self.nanos // _NANO < 2**63

    def as_integer(self) -> int:
        if not self.is_integer():
            raise ValueError("the quantity is not an integer")
        return self.nanos // _NANO

    def as_float(self) -> float:
        return float(f"{self.nanos}e-9")

    def plus(self, other: "Quantity | int", sign: int) -> "Quantity":
        other = Quantity(other * _NANO) if isinstance(other, int) else other
        return Quantity(self.nanos + sign * other.nanos, self.is_spelt_whole and other.is_spelt_whole)


@dataclass(frozen=True, order=True, slots=True)
class Semver(Opaque):
    major: int
    minor: int
    patch: int
    is_release: bool
    prerelease: tuple[tuple[bool, int | str], ...]
    """Numbers sort before words."""

    @classmethod
    def parse(cls, text: str, normalize: bool = False) -> "Semver":
        if normalize and (loose := _LOOSE_SEMVER.fullmatch(text)):
            text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
        parts = _SEMVER.fullmatch(text)
        words = parts[4].split(".") if parts and parts[4] else []
        if not parts or any(re.fullmatch("0[0-9]+", word) for word in words):
            raise ValueError(f"{text!r} is not a semantic version")
        prerelease = tuple((False, int(word)) if word.isdigit() else (True, word) for word in words)
        return cls(int(parts[1]), int(parts[2]), int(parts[3]), not words, prerelease)


@dataclass(frozen=True, slots=True)
class Ip(Opaque):
    address: ipaddress.IPv4Address | ipaddress.IPv6Address

    @classmethod
    def parse(cls, text: str) -> "Ip":
        address = ipaddress.ip_address(text)
        if address.version == 6 and (address.scope_id or address.ipv4_mapped):
            raise ValueError(f"{text!r} has a zone, or is an IPv4-mapped address")
        return cls(address)

    def is_link_local_multicast(self) -> bool:
        packed = self.address.packed
        return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0xF == 2

    def is_global_unicast(self) -> bool:
        it = self.address
        is_special = it.is_unspecified or it.is_loopback or it.is_multicast or it.is_link_local
        return not is_special and it.packed != b"\xff" * 4


@dataclass(frozen=True, slots=True)
class Cidr(Opaque):
    ip: Ip
    prefix_length: int

    @classmethod
    def parse(cls, text: str) -> "Cidr":
        address, _, length = text.partition("/")
        ip = Ip.parse(address)
        if not re.fullmatch("0|[1-9][0-9]{0,2}", length) or int(length) > ip.address.max_prefixlen:
            raise ValueError(f"{text!r} is not a CIDR")
        return cls(ip, int(length))

    def masked(self) -> "Cidr":
        network = ipaddress.ip_network((self.ip.address, self.prefix_length), strict=False)
        return Cidr(Ip(network.network_address), self.prefix_length)

    def contains_ip(self, other: Ip | str) -> bool:
        ip = Ip.parse(other) if isinstance(other, str) else other
        is_alike = ip.address.version == self.ip.address.version
        return is_alike and Cidr(ip, self.prefix_length).masked() == self.masked()

    def contains_cidr(self, other: "Cidr | str") -> bool:
        other = Cidr.parse(other) if isinstance(other, str) else other
        return other.prefix_length >= self.prefix_length and self.contains_ip(other.ip)


def _parses(parse: Callable[..., object], *arguments: Any) -> bool:
    try:
        parse(*arguments)
    except ValueError:
        return False
    return True


def _compare(left: Any, right: Any) -> int:
    return int(left > right) - int(left < right)


def _steps_of_parsing(text: str, *_: bool) -> int:
    return 100 + 5 * len(text)


def _overloads() -> Iterator[Overload]:
    parsers: list[tuple[str, str, tuple[type, ...], Callable[..., object]]] = [
        ("quantity", "isQuantity", (str,), Quantity.parse),
        ("semver", "isSemver", (str,), Semver.parse),
        ("semver", "isSemver", (str, bool), Semver.parse),
        ("ip", "isIP", (str,), Ip.parse),
        ("cidr", "isCIDR", (str,), Cidr.parse),
    ]
    for name, test, types, parse in parsers:
        yield Overload(name, types, parse, _steps_of_parsing)
        yield Overload(test, types, partial(_parses, parse), _steps_of_parsing)
    for kind in (Quantity, Semver):
        yield Overload("compareTo", (kind, kind), _compare, 10)
        yield Overload("isLessThan", (kind, kind), lambda left, right: left < right, 10)
        yield Overload("isGreaterThan", (kind, kind), lambda left, right: left > right, 10)
    for operand in (Quantity, int):
        yield Overload("add", (Quantity, operand), partial(Quantity.plus, sign=1), 20)
        yield Overload("sub", (Quantity, operand), partial(Quantity.plus, sign=-1), 20)
    for given in (str, Ip):
        yield Overload("containsIP", (Cidr, given), Cidr.contains_ip, 500)
    for inner in (str, Cidr):
        yield Overload("containsCIDR", (Cidr, inner), Cidr.contains_cidr, 500)


OVERLOADS = [
    *_overloads(),
    Overload("sign", (Quantity,), lambda quantity: _compare(quantity.nanos, 0)),
    Overload("isInteger", (Quantity,), Quantity.is_integer),
    Overload("asInteger", (Quantity,), Quantity.as_integer),
    Overload("asApproximateFloat", (Quantity,), Quantity.as_float, 100),
    Overload("major", (Semver,), lambda version: version.major),
    Overload("minor", (Semver,), lambda version: version.minor),
    Overload("patch", (Semver,), lambda version: version.patch),
    Overload("ip.isCanonical", (str,), lambda text: str(Ip.parse(text).address) == text, 300),
    Overload("string", (Ip,), lambda ip: str(ip.address), 100),
    Overload("family", (Ip,), lambda ip: ip.address.version),
    Overload("isUnspecified", (Ip,), lambda ip: ip.address.is_unspecified, 20),
    Overload("isLoopback", (Ip,), lambda ip: ip.address.is_loopback, 20),
    Overload("isLinkLocalUnicast", (Ip,), lambda ip: ip.address.is_link_local, 20),
    Overload("isLinkLocalMulticast", (Ip,), Ip.is_link_local_multicast, 20),
    Overload("isGlobalUnicast", (Ip,), Ip.is_global_unicast, 50),
    Overload("string", (Cidr,), lambda cidr: f"{cidr.ip.address}/{cidr.prefix_length}", 100),
    Overload("ip", (Cidr,), lambda cidr: cidr.ip),
    Overload("masked", (Cidr,), Cidr.masked, 200),
    Overload("prefixLength", (Cidr,), lambda cidr: cidr.prefix_length),
]
