"""Selectors with their results for one GPU. e2e/test_selectors.py holds kube-scheduler to the same."""

from tests.device_builders import DRIVER, device

ATTRIBUTES, MEMORY = f'device.attributes["{DRIVER}"]', f'device.capacity["{DRIVER}"].memory'
TRAITS = {"model": "a100", "productName": "NVIDIA A100-SXM4-40GB", "index": 3, "healthy": True}


def gpu(name="g"):
    return device(name, "40Gi", "1.10.0-rc.2", **TRAITS, **{"example.com/numa": 1})


def _lines(text):
    return [each.replace("$A", ATTRIBUTES).replace("$M", MEMORY) for each in text.splitlines() if each]


TRUE = _lines(r"""
device.driver == "gpu.example.com"
$A.model.startsWith("a") && $A.index % 2 == 1 && $A.healthy
$A["model"] in ["t4", "a100"] && !($A.index in [1, 2]) && "model" in $A
$A.index != "3" && $A.healthy != 1 && $A.index == 3.0 && $A.index == 3u && $A.index < 3.5
device.attributes["example.com"].numa == 1
!has(device.attributes["unknown.example.com"].model) && has($A.model)
!("unknown.example.com" in device.attributes) && size(device.attributes) == 2 && size($A) == 5
device.attributes[?"unknown.example.com"].hasValue()
$A.absent == 1 || true
!($A.absent == 1 && false)
$A.healthy ? true : $A.absent == 1
-7 / 2 == -3 && -7 % 2 == -1 && 1 + 2 * 3 - 1 == 6 && 0x1F == 31 && -9223372036854775808 < 0 && 1-1 == 0
1.0 / 0.0 > 1e308 && .5 + 1.5e0 == 2.0 && 7u / 2u == 3u && --1 == 1 && !!true
"a\tb\x41\101\u00e9" == 'a	bAAé' && r"\d" == "\\d" && '''a'b''' == "a'b" && size("é") == 1
b"\xff" != bytes("ÿ") && size(b"é") == 2 && string(b"ab") == "ab" && "a" + "b" < "b"
int("-12") == -12 && int(2.9) == 2 && uint(1) == 1u && double("1.5") == 1.5 && bool("true")
string(1.0) == "1" && string(1234567.0) == "1.234567e+06" && string(0.00001) == "1e-05" && string(true) == "true"
type($A.index) in [int] && type($A.model) in [string] && type($A) in [map]
[1, 2,][1] == 2 && {"a": 1,}.a == 1 && {1: "x"}[1] == "x" && [1] + [2] == [1, 2] && {"a": [1]} == {"a": [1]}
duration("1h30m") > duration("5399s") && duration("1.5s").getMilliseconds() == 1500 && string(duration("90s")) == "90s"
timestamp("2024-02-29T23:00:00Z").getDate("+02:00") == 1 && timestamp("2024-02-29T23:00:00Z").getDayOfWeek() == 4
string(timestamp("2024-01-01T00:00:00.5+01:00") + duration("1h")) == "2024-01-01T01:00:00.5+01:00"

$A.exists(name, name == "index") && [1, 2].all(x, x > 0) && [1, 2].exists_one(x, x == 2)
[0, 1].exists(x, 1 / x == 1) && ![0, 2].all(x, 1 / x == 1)
[1, 2, 3].filter(x, x > 1).map(x, x * 2) == [4, 6] && [1, 2].map(x, x > 1, -x) == [-2]
[[1], [2]].all(x, x.all(x, x > 0) && size(x) == 1)
$A.exists(name, value, name == "index" && value == 3) && [5, 6].all(i, v, v == i + 5) && [5].existsOne(i, v, v == 5)
[5, 6].transformList(i, v, i + v) == [5, 7] && {"a": 1, "b": 2}.transformMap(k, v, v > 1, v * 2) == {"b": 4}
{"a": 1}.transformMapEntry(k, v, {v: k}) == {1: "a"}
cel.bind(gpu, $A, gpu.healthy && cel.bind(next, gpu.index + 1, next == 4))
cel.bind(unused, $A.absent, true)

$A.?absent.orValue("none") == "none" && $A.?index.orValue(0) == 3 && $A[?"model"].value() == "a100"
!$A.?absent.hasValue() && $A.?absent.or($A.?index) == optional.of(3) && $A.?index.orValue($A.absent) == 3
{"a": {"b": 1}}.?a.b == optional.of(1) && {"a": {"b": 1}}.?c.b == optional.none() && ![1][?5].hasValue()
$A.?index.optMap(x, x + 1).value() == 4 && !$A.?index.optFlatMap(x, optional.ofNonZeroValue(x - 3)).hasValue()
[?$A.?absent, ?$A.?index] == [3] && size({?"a": $A.?absent}) == 0
[1, 2].first().value() == 1 && [1, 2].last().value() == 2 && optional.unwrap([optional.of(1), optional.none()]) == [1]

$A.productName.lowerAscii().matches('^.*a100.*$')
"ÉA".lowerAscii() == "Éa" && "éa".upperAscii() == "éA" && " \ta \n".trim() == "a"
"hello".charAt(1) == "e" && "hello".charAt(5) == "" && "héllo".substring(2) == "llo" && "hello".substring(1, 3) == "el"
"hello".indexOf("l") == 2 && "hello".indexOf("l", 3) == 3 && "hello".indexOf("x") == -1 && "hello".indexOf("", 2) == 2
"hello".lastIndexOf("l") == 3 && "hello".lastIndexOf("l", 2) == 2 && "hello".lastIndexOf("") == 5
"hello".indexOf("l", 9) == -1 && "hello".lastIndexOf("l", 9) == -1
"aaa".replace("a", "b") == "bbb" && "aaa".replace("a", "b", 2) == "bba" && "ab".replace("", "-") == "-a-b-"
"a,b,c".split(",") == ["a", "b", "c"] && "a,b,c".split(",", 2) == ["a", "b,c"] && "a".split(",", 0) == []
"abc".split("") == ["a", "b", "c"] && "abc".split("", 2) == ["a", "bc"]
"%s-%d %x %X %o %b 100%%".format(["gpu", 3, 255, "j", 8, 5]) == "gpu-3 ff 6A 10 101 100%"
"%.2f %f".format([1234.567, 1.0]) == "1,234.57 1.000000"
strings.quote("a\"\n") == "\"a\\\"\\n\""
$A.productName.find("[0-9]+GB") == "40GB" && "abc".find("[0-9]") == "" && matches("A100", "(?i)^a\\d+$")
"1 22 333".findAll("[0-9]+") == ["1", "22", "333"] && "1 2".findAll("[0-9]", 1) == ["1"] && "baab".findAll("a*") == ["", "aa", ""]

[1, 2].isSorted() && ![2, 1].isSorted() && [1, 2].sum() == 3 && [1.5, 1.0].sum() == 2.5
[2, 1].min() == 1 && [1.5, 2.5].max() == 2.5 && [1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(5) == -1
sets.contains([1, 2], [2]) && sets.equivalent([1, 1], [1]) && !sets.intersects([1], [2])

$M == quantity("40960Mi")
$M.isGreaterThan(quantity("42G")) && $M.isLessThan(quantity("43e9"))
$M.sub(quantity("39Gi")).add(1).asInteger() == 1073741825
sign(quantity("-1.5")) == -1 && !quantity("1500m").isInteger()
!quantity("1000m").isInteger() && !quantity("1.5Gi").isInteger() && quantity("1.5k").isInteger()
quantity("0.1n").compareTo(quantity("1n")) == 0 && quantity("1k").asApproximateFloat() == 1000.0
isQuantity("1Ki") && !isQuantity("1K") && !isQuantity("x")
$A.driverVersion.isGreaterThan(semver("1.9.0")) && $A.driverVersion.isLessThan(semver("1.10.0-rc.10"))
$A.driverVersion.compareTo(semver("1.10.0")) == -1 && $A.driverVersion.minor() == 10
$A.driverVersion != "1.10.0-rc.2" && !("1.10.0-rc.2" == $A.driverVersion)
semver("1.0.0-9").isLessThan(semver("1.0.0-a")) && semver("1.0.0+one") == semver("1.0.0+two")
semver("v01.2", true) == semver("1.2.0") && !isSemver("v1.2") && !isSemver("1.0.0-01")
cidr("10.0.0.0/8").containsIP("10.1.2.3") && !cidr("10.0.0.0/8").containsIP(ip("::1")) && cidr("10.0.0.0/8").containsCIDR("10.1.0.0/16")
string(cidr("10.1.2.3/8").masked()) == "10.0.0.0/8" && cidr("::1/128").ip().isLoopback() && cidr("::/0").prefixLength() == 0
isIP("::1") && !isIP("01.2.3.4") && !isIP("::ffff:1.2.3.4") && !isCIDR("1.2.3.4") && !ip.isCanonical("2001:DB8::1")
ip("10.0.0.1").isGlobalUnicast() && ip("fe80::1").isLinkLocalUnicast() && ip("224.0.0.1").isLinkLocalMulticast() && ip("::").family() == 6
""")

TRUE_BY_SOURCE = _lines("""
[3, 1, 3].distinct().sort() == [1, 3] && [1, 2].reverse() == [2, 1] && [1, 2, 3].slice(1, 2) == [2]
[[1], [2, 3]].flatten() == [1, 2, 3] && lists.range(3) == [0, 1, 2] && ["bb", "a"].sortBy(x, size(x)) == ["a", "bb"]
["a", "b"].join("-") + ["c"].join() == "a-bc" && ["a", "b"].max() == "b" && $A.model.includes("a100")
""")
"""An API server of 1.34 refuses these in a new claim, as unknown or as too costly."""

FAILING = dict(
    line.split("  # ")
    for line in _lines("""
$A.absent == "x"  # no such key: absent
$A.absent == 1 || false  # no such key: absent
cel.bind(x, $A.absent, x == 1)  # no such key: absent
[0, 1].exists_one(x, 1 / x == 1)  # divide by zero
$A.model  # its result is not true or false
$A.index / 0 == 1  # divide by zero
$A.index + 9223372036854775807 > 0  # integer overflow
$A.index > "2"  # no such overload
$A.index.lowerAscii() == "3"  # no such overload
$A.driverVersion == "1.10.0-rc.2"  # no such overload
[1, 2][$A.index] == 1  # index out of bounds: 3
[1, 2][2 - $A.index] == 2  # index out of bounds: -1
$A.?absent.value() == 1  # optional.none() dereference
$A.model.substring(5) == ""  # index out of range: 5
$A.model.matches($A.model + "(")  # is not a regular expression
int($A.model) == 1  # is not an integer
[1].filter(x, x > 1).min() == 1  # min called on empty list
quantity($A.model).isInteger()  # 'a100' is not a quantity
$M.isLessThan($A.driverVersion)  # no such overload
""")
)
"""Each with a part of muster's message."""
