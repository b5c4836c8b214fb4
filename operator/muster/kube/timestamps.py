"""The API's MicroTime, which Events and Leases refuse without all six digits."""

from muster.objects.times import timestamp


def micro_time(seconds: float) -> str:
    whole, micros = divmod(round(seconds * 1e6), 10**6)
    return f"{timestamp(whole)[:-1]}.{micros:06}Z"
