"""Reads a JSON array of numbers into float64, with no Python object for each and without the GIL.

The method is Eisel and Lemire's: Lemire, "Number Parsing at a Gigabyte per Second", 2021. Every
number is correctly rounded. Where that would take more work, as with 20 digits, a tie or a
subnormal, the reader declines the array, as it does whatever is not valid JSON.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic

from separatrix_server.numerics.arrays import Array
from separatrix_server.numerics.jit import jit_inlined, jit_unmanaged

_U = np.uint64  # numba would make a float of a sum of a signed and an unsigned integer
DECLINED, _NO_BITS = -1, _U(2**64 - 1)
_OPEN, _CLOSE, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _E, _SPACE = b"[],:-+.0e "
_WHITE_SPACE = sum(1 << code for code in b" \t\n\r")
_NULL, _NAN = int.from_bytes(b"null", "little"), 0x7FF8 << 48
_EACH_BYTE = 0x0101010101010101
_MOST_DIGITS = 19  # that 64 bits always hold
_TENS = np.array([10**n for n in range(_MOST_DIGITS + 1)], np.uint64)
_LEAST_POWER, _MOST_POWER = -326, 308  # of ten, that can give a normal float64


def _power_of_ten(power: int) -> tuple[int, int, int]:
    """The first 128 bits of 10^power, rounded down, in two halves; and its floor(log2) + 2048."""
    whole = 10 ** abs(power)
    log2 = whole.bit_length() - 1 if power >= 0 else -whole.bit_length()
    bits = (whole << 127) >> log2 if power >= 0 else (1 << (127 - log2)) // whole
    return bits >> 64, bits % 2**64, log2 + 2048


_POWERS = np.array([_power_of_ten(p) for p in range(_LEAST_POWER, _MOST_POWER + 1)], np.uint64)


@intrinsic  # type: ignore[untyped-decorator]
def _high_product(_: Any, left: Any, right: Any) -> Any:
    """The upper half of a 128-bit product."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@jit_inlined
def _byte(text: Array, at: int) -> int:
    """The byte at that place, or 0 past the end."""
    return np.int64(text[_U(at)]) if _U(at) < _U(len(text)) else 0  # type: ignore[return-value]


@jit_inlined
def _word(text: Array, at: int) -> Any:
    """Eight bytes, the first of them lowest."""
    word = _U(0)
    if at + 8 <= len(text):
        for place in range(8):  # LLVM makes one load of these
            word |= _U(text[_U(at) + _U(place)]) << _U(8 * place)
    else:
        for place in range(len(text) - at):
            word |= _U(text[_U(at + place)]) << _U(8 * place)
    return word


@jit_inlined
def _after_spaces(text: Array, at: int) -> int:
    while True:
        code = _byte(text, at)
        if code > _SPACE or not (_WHITE_SPACE >> code) & 1:
            return at
        at += 1


@jit_inlined
def _value_of_eight(digits: Any) -> Any:
    """The value of eight digits, one in each byte. They are joined in pairs, then in fours."""
    pairs = (digits * _U(10) + (digits >> _U(8))) & _U(0x00FF00FF00FF00FF)
    fours = (pairs * _U(100) + (pairs >> _U(16))) & _U(0x0000FFFF0000FFFF)
    return (fours * _U(10_000) + (fours >> _U(32))) & _U(0xFFFFFFFF)


@jit_inlined
def _fraction(text: Array, at: int, value: Any) -> tuple[int, Any]:
    """Append the digits from here on to the value, eight at a time. Also gives their end."""
    while True:
        digits = _word(text, at) ^ _U(_ZERO * _EACH_BYTE)
        others = ((digits + _U(0x76 * _EACH_BYTE)) | digits) & _U(0x80 * _EACH_BYTE)  # over 9
        if others:
            break
        if value >= _TENS[_MOST_DIGITS - 8]:
            return DECLINED, value
        value, at = value * _TENS[8] + _value_of_eight(digits), at + 8
    count = np.int64(trailing_zeros(others)) >> 3
    if value >= _TENS[_U(_MOST_DIGITS - count)]:
        return DECLINED, value
    last = _value_of_eight((digits << _U(8)) << _U(56 - 8 * count))
    return at + count, value * _TENS[_U(count)] + last  # type: ignore[return-value]


@jit_inlined
def _exponent(text: Array, at: int) -> tuple[int, int]:
    """Read an exponent, from just after the e. Returns its end and its value."""
    sign = _byte(text, at)
    at = first = at + (sign == _MINUS) + (sign == _PLUS)
    value = 0
    digit = _byte(text, at) - _ZERO
    while 0 <= digit <= 9:
        value, at = 10 * value + digit, at + 1
        digit = _byte(text, at) - _ZERO
    return at if 0 < at - first <= 4 else DECLINED, -value if sign == _MINUS else value


@jit_inlined
def _nearest(significand: Any, power: int) -> Any:
    """The bits of the float64 nearest to significand × 10^power, or _NO_BITS."""
    if not _LEAST_POWER <= power <= _MOST_POWER:
        return _NO_BITS
    row, zeros = _U(power - _LEAST_POWER), leading_zeros(significand)
    significand <<= zeros
    high = _high_product(significand, _POWERS[row, 0])  # the true one is less than 2 greater
    dropped = _U(10) + (high >> _U(63))  # bits, to leave 53
    half = _U(1) << (dropped - _U(1))
    mask = half + half - _U(1)
    if ((high + _U(1)) & mask) - half <= _U(1):  # too near a tie to tell: take 64 more bits
        more = _high_product(significand, _POWERS[row, 1])
        low = significand * _POWERS[row, 0] + more
        high += _U(low < more)
        if low + _U(2) <= _U(2):
            return _NO_BITS
    rounded = ((high >> (dropped - _U(1))) + _U(1)) >> _U(1)
    biased = np.int64(_POWERS[row, 2] + dropped - zeros) - 2048 + 53 + 1023
    if not 1 <= biased < 2046:
        return _NO_BITS
    return (_U(biased - 1) << _U(52)) + rounded  # whose leading 1, and any carry, add to the first


@jit_inlined
def _number(text: Array, start: int) -> tuple[int, Any]:
    """Read a number, or null as NaN. Returns its end, and its bits or _NO_BITS.

    The end does not depend on the rounding, so the processor can begin on the next number.
    """
    negative = _byte(text, start) == _MINUS
    at = first = start + negative
    value, power, digit = _U(0), 0, _U(_byte(text, at) - _ZERO)
    while digit <= _U(9):
        value, at = _U(10) * value + digit, at + 1
        digit = _U(_byte(text, at) - _ZERO)
    if at - first != 1:
        if _word(text, start) & _U(0xFFFFFFFF) == _U(_NULL):
            return start + 4, _U(_NAN)
        if at == first or at - first > _MOST_DIGITS or _byte(text, first) == _ZERO:
            return at, _NO_BITS
    point = at
    if _byte(text, at) == _POINT:
        at, value = _fraction(text, at + 1, value)
        if at <= point + 1:
            return point, _NO_BITS
        power = point + 1 - at
    if _byte(text, at) | 0x20 == _E:
        at, exponent = _exponent(text, at + 1)
        if at == DECLINED:
            return point, _NO_BITS
        power += exponent
    if not value:
        return at, _U(negative & (at != point)) << _U(63)  # the whole number -0 is 0
    return at, _nearest(value, power) | (_U(negative) << _U(63))


@jit_unmanaged
def _flat(text: Array, at: int, bits: Array, count: int) -> tuple[int, int]:
    """Read a flat array into bits[count:], from its bracket. Returns its end and the new count."""
    if _byte(text, at) != _OPEN:
        return DECLINED, count
    while count < len(bits):
        at, number = _number(text, _after_spaces(text, at + 1))
        if number == _NO_BITS:
            break
        bits[_U(count)], count = number, count + 1
        if _byte(text, at) != _COMMA:
            at = _after_spaces(text, at)
            if _byte(text, at) != _COMMA:
                return at + 1 if _byte(text, at) == _CLOSE else DECLINED, count
    return DECLINED, count


@jit_unmanaged
def read_array(text: Array, at: int, bits: Array) -> tuple[int, int, int]:
    """Read the colon after a key, and an array of numbers or of equally long arrays of them.

    `bits` is float64 viewed as uint64. Gives the array's end or DECLINED, how many numbers it has,
    and how many rows: 0 if it is flat. An array that is empty, or longer than `bits`, is declined.
    """
    colon = _after_spaces(text, at)
    at = _after_spaces(text, colon + 1)
    if _byte(text, colon) != _COLON or _byte(text, at) != _OPEN:
        return DECLINED, 0, 0
    rows = width = count = 0
    if _byte(text, _after_spaces(text, at + 1)) != _OPEN:
        at, count = _flat(text, at, bits, count)
        return at, count, 0
    while True:
        at, count = _flat(text, _after_spaces(text, at + 1), bits, count)
        rows, width = rows + 1, width if rows else count
        if at == DECLINED or count != rows * width:
            return DECLINED, 0, 0
        at = _after_spaces(text, at)
        if _byte(text, at) != _COMMA:
            return at + 1 if _byte(text, at) == _CLOSE else DECLINED, count, rows
