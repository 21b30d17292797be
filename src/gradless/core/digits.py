"""Numbers as text, with no more digits than are known."""

import math
from decimal import Decimal

# The significant digits of an error, and of a number without one.
_ERROR_DIGITS, DIGITS = 2, 6
_FLOAT_DIGITS = 16
# Numbers whose first digit is in one of these places are written without an exponent.
_PLAIN = range(-4, 7)


def to_error(value: float, error: float) -> str:
    """Return a value down to the last digit that is shown of its standard error.

    Examples
    --------
    >>> to_error(3.14159, 0.0213), to_error(31415.9, 213.0), to_error(3.14159265, 0.0)
    ('3.142', '31420', '3.14159')
    """
    if not (0 < error < math.inf and math.isfinite(value)):
        return f"{value:.{DIGITS}g}"
    return _down_to(value, _first_place(float(f"{error:.{_ERROR_DIGITS}g}")) + 1 - _ERROR_DIGITS)


def with_error(value: float, error: float, sign: str = "±") -> str:
    """Return a value and any standard error, both down to the same digit.

    Examples
    --------
    >>> with_error(-0.0004, 0.0996), with_error(2.5123e-9, 4e-11)
    ('0.00 ± 0.10', '2.512e-09 ± 4.0e-11')
    """
    return to_error(value, error) + f" {sign} {to_error(error, error)}" * bool(error > 0)


def to_resolution(value: float, resolution: float) -> str:
    """Return a value down to the first digit of `resolution`, with no zeros after its point.

    Examples
    --------
    >>> to_resolution(0.99999973, 3e-5), to_resolution(1000.000000734, 2e-8)
    ('1', '1000.00000073')
    """
    if not (0 < resolution < math.inf and math.isfinite(value)):
        return in_full(value)
    return in_full(float(_down_to(value, _first_place(resolution))))


def in_full(value: float) -> str:
    """Return the shortest text that is read back as exactly this number."""
    number = Decimal(repr(float(value) + 0.0))
    return _written(number.normalize()) if number.is_finite() else str(float(value))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _first_place(value: float) -> int:
    return Decimal(repr(float(value))).adjusted()


def _down_to(value: float, place: int) -> str:
    place = max(place, _first_place(value) + 1 - _FLOAT_DIGITS) if value else place
    return _written(Decimal(repr(float(value))).quantize(Decimal(1).scaleb(place)))


def _written(number: Decimal) -> str:
    if number.adjusted() in _PLAIN:
        return f"{number:zf}"
    digits, _, power = f"{number:e}".partition("e")
    return f"{digits}e{int(power):+03}" if number else "0"
