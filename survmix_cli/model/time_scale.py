"""The scale of time on which a family states its lifetimes."""

from survmix_cli.arrays import Array


class TimeScale:
    """A parametric family keeps ordinary time. Times and readings are both logs."""

    def read(self, times: Array, strata: Array | None) -> Array:
        return times

    def times(self, readings: Array, strata: Array | None) -> Array:
        return readings

    def response(self, response: Array, strata: Array | None) -> Array:
        return response

    def bounds(self, response: Array, strata: Array | None) -> Array:
        """As `response`, but an event that shares a step of the clock may be anywhere in it."""
        return response
