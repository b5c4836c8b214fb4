"""Takes the names of other namespaces' objects out of a message."""

import re

# The scheduler writes every namespaced object as NAMESPACE/NAME. A namespace has no dot, unlike the
# prefix of nvidia.com/gpu.
_REFERENCE = re.compile(
    r"(?:\b(?P<kind>pod|gang) )?(?<![\w./:{-])(?!\d+/\d+ nodes )"
    r"(?P<namespace>[a-z0-9][-a-z0-9]*)/[\w.-]*[\w-]"
)
_ELSEWHERE = "work in another namespace"
_REPEATS = re.compile(f"{_ELSEWHERE}(?:, {_ELSEWHERE}(?! from ))+")


def redacted(message: str, namespace: str) -> str:
    """It goes by form alone, since a message may outlive the namespace that it names."""

    def replacement(found: re.Match[str]) -> str:
        if found["namespace"] == namespace:
            return found[0]
        return f"a {found['kind']} in another namespace" if found["kind"] else _ELSEWHERE

    return _REPEATS.sub("work in other namespaces", _REFERENCE.sub(replacement, message))
