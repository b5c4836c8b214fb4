"""The API's MicroTime, which Events and Leases refuse without all six digits."""

from functools import lru_cache

from muster.objects.times import timestamp


def micro_time(seconds: float) -> str:
    whole, micros = divmod(round(seconds * 1e6), 10**6)
    return f"{_to_the_second(whole)}.{micros:06}Z"


@lru_cache(maxsize=1)
def _to_the_second(seconds: int) -> str:
    return timestamp(seconds).removesuffix("Z")
