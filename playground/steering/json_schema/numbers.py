"""Terminals for numbers, with a fraction or an exponent wherever that spells a valid one.

A mantissa that is not valid by itself, as 8 is not under a maximum of 5, commits the text to an exponent. So every
exponent of a number with limits begins with the terminal `EXPONENT`, which spellings.py takes out.

Rare spellings are left out. Beside bounds, those are mantissas under 0.01 or over 999, and those outside the bounds
with several digits before the point. Beside `multipleOf`, they are mantissas of over two digits.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from playground.steering.grammar import compiles
from playground.steering.lark import Lark

EXPONENT = "/[eE]/ // of a number with limits"
_TEN = Fraction(10)
_WHOLE = "(0|[1-9][0-9]*)"
_DECIMAL = rf"/{_WHOLE}(\.[0-9]+)?/"
_ZEROS = "0{1,6}"  # a model that likes zeros must come to an end
_EXPONENTS = range(-320, 306)  # with these, a mantissa from 0.01 to 1000 neither overflows nor becomes 0
_MAX_ENDINGS = 1000  # that tell the multiples of a step


class Bound(NamedTuple):
    """One end of a range."""

    value: Fraction
    is_open: bool = False

    def times(self, factor: Fraction | int) -> Bound:
        """Scaled, or mirrored."""
        return Bound(self.value * factor, self.is_open)


@dataclass(frozen=True)
class Numbers:
    """A set of numbers. Integers have a whole `step`."""

    low: Bound | None = None
    high: Bound | None = None
    step: Fraction | None = None
    only_digits: bool = False  # in draft 4, 1.0 and 1e3 are no integers

    def holds(self, value: Fraction) -> bool:
        """In decimals, where 0.3 is a multiple of 0.1."""
        low, high = self.low, self.high
        return not (
            (low and (value < low.value or (value == low.value and low.is_open)))
            or (high and (value > high.value or (value == high.value and high.is_open)))
            or (self.step and value % self.step)
        )

    @property
    def is_empty(self) -> bool:
        if not (self.low and self.high):
            return False
        if not self.step:
            return not self.holds((self.low.value + self.high.value) / 2)
        first = math.ceil(self.low.value / self.step) * self.step
        return not (self.holds(first) or self.holds(first + self.step))

    @property
    def is_enforceable(self) -> bool:
        """A step may be too much for llguidance."""
        return not self.step or bool(_multiples(self.step)) or all(map(compiles, _as_schemas(self)))

    def positive(self, sign: int) -> Numbers:
        """The sizes of those that have the sign."""
        low, high = (self.low, self.high) if sign > 0 else (self.high, self.low)
        zero = Bound(Fraction(0), is_open=True)
        return Numbers(
            max(low.times(sign), zero) if low else zero, high and high.times(sign), self.step, self.only_digits
        )


def fixed_number(lark: Lark, value: Fraction) -> str:
    """A terminal's text for one number."""
    if not value:
        return rf"(/-?0(\.{_ZEROS})?/ ({lark.terminal(EXPONENT)} /[-+]?[0-9]{{1,3}}/)?)"
    order = _order(abs(value))
    whole = order + 1 - len("".join(_digits(abs(value))).strip("0"))  # the exponent at which the mantissa is whole
    sign = "-" * (value < 0)
    ways = [f"/{sign}{_padded(abs(value) / _TEN**each)}/ {_exponent(lark, each)}" for each in sorted({order, whole})]
    return f"(/{sign}{_padded(abs(value))}/ | {' | '.join(ways)})"


def number_choices(lark: Lark, numbers: Numbers) -> tuple[list[str], list[str]]:
    """The terminals and the rules that together spell a set."""
    if numbers == Numbers():
        return [rf"/-?{_WHOLE}(\.[0-9]+)?([eE][-+]?[0-9]+)?/"], []
    terminals = ["/-?0/" if numbers.only_digits else fixed_number(lark, Fraction(0))] * numbers.holds(Fraction(0))
    for sign in (1, -1):
        if not (sizes := numbers.positive(sign)).is_empty and (ways := _spellings(lark, sizes)):
            terminals.append('"-" ' * (sign < 0) + lark.terminal(*ways))
    if not numbers.step or _multiples(numbers.step):
        return terminals, []
    zeros = rf" /\.{_ZEROS}/?" * (numbers.step.denominator == 1 and not numbers.only_digits)
    return terminals, [f"%json {json.dumps(each)}{zeros}" for each in _as_schemas(numbers)]


def _spellings(lark: Lark, sizes: Numbers) -> list[str]:
    assert sizes.low
    step, multiples = sizes.step, _multiples(sizes.step) if sizes.step else _DECIMAL
    ways = [lark.terminal(" & ".join([multiples, *_between(sizes.low, sizes.high)]))] if multiples else []
    if sizes.only_digits:
        return [f"{each} & /[0-9]+/" for each in ways]
    if ways and (sizes.high is None or not (sizes.low.value or step)):  # any of them can be made larger, or smaller
        powers = range(0 if sizes.low.value or step else -99, 1 if sizes.high else 100)
        ways.append(f"{ways[0]} {_exponents(lark, powers)}")
    return ways + (_scientific(lark, sizes) if step in (None, 1) else _scientific_multiples(lark, sizes))


def _scientific(lark: Lark, sizes: Numbers) -> list[str]:
    """Any mantissa fits with most exponents. Only those near a bound need a terminal each."""
    assert sizes.low
    low, high = sizes.low, sizes.high
    if sizes.step:
        low = max(low, Bound(Fraction(1)))
    least = max(min(low.value, Fraction(1)), Fraction(1, 100))
    most = Bound(Fraction(1000), is_open=True)
    if high and high.value < most.value and (sizes.step or high.value >= _TEN):
        most = high if high.value >= _TEN else Bound(_TEN, is_open=True)  # the maximum still ends the digits
    usual = r"(\.0{1,6})?" if sizes.step else r"(\.[0-9]{1,17})?"
    mantissas = [" & ".join([f"/{_WHOLE}{usual}/", *_between(Bound(least), most)])]
    if sizes.step:  # an integer's exponent has to be as high as its mantissa has places
        mantissas += [rf"/[1-9]\.[0-9]{{{zeros}}}[1-9]0{{0,{5 - zeros}}}/" for zeros in range(6)]
    ways = []
    for places, text in enumerate(mantissas):
        most = Bound(_TEN, is_open=True) if places else most
        first = max(places if sizes.step else _EXPONENTS[0], _order(low.value / most.value) if low.value else -math.inf)
        last = _order(high.value / least) if high else _EXPONENTS[-1]
        inner_first = _order(low.value / least) + 1 if low.value else first
        inner_last = _order(high.value / most.value) - 1 if high else last
        inner = range(int(max(first, inner_first)), int(min(last, inner_last)) + 1)
        mantissa = lark.terminal(text) if first <= last else ""
        if inner:
            ways.append(f"{mantissa} {_exponents(lark, inner)}")
        for power in (each for each in range(int(first), int(last) + 1) if each not in inner):
            limits = _between(low.times(_TEN**-power), high and high.times(_TEN**-power))
            ways.append(f"({' & '.join([mantissa, *limits])}) {_exponent(lark, power)}")
    return ways


def _scientific_multiples(lark: Lark, sizes: Numbers) -> list[str]:
    """Those of one or two digits. A multiple stays one as its exponent grows."""
    assert sizes.low and sizes.step
    first = max(_order(max(sizes.step, sizes.low.value)) - 1, _EXPONENTS[0])
    last = min(_order(sizes.high.value) if sizes.high else math.inf, first + 30, _EXPONENTS[-1])
    tenths = [Fraction(each, 10) for each in range(11, 100) if each % 10]
    wholes = [Fraction(each) for each in range(1, 100) if each < 10 or not sizes.high or each <= sizes.high.value]
    by_powers = defaultdict[range, list[str]](list)
    for mantissa in wholes + tenths:
        powers = range(first, int(last) + 1)
        fitting = (next((at for at in way if sizes.holds(mantissa * _TEN**at)), None) for way in (powers, powers[::-1]))
        if (lowest := next(fitting)) is not None:
            by_powers[range(lowest, (next(fitting) or 0) + 1)].append(_padded(mantissa))
    return [f"/{'|'.join(mantissas)}/ {_exponents(lark, powers)}" for powers, mantissas in by_powers.items()]


def _exponent(lark: Lark, power: int) -> str:
    sign = "-" if power < 0 else r"\+?" if power else "[-+]?"
    return f"{lark.terminal(EXPONENT)} /{sign}{'0?' * (abs(power) < 10)}{abs(power)}/"


def _exponents(lark: Lark, powers: range) -> str:
    """Only a single digit may be padded, so that a model which has written e-01 must stop there."""
    ways = []
    for sign, (low, high) in {"-": (-powers[-1], -powers[0]), r"\+?": (powers[0], powers[-1])}.items():
        padded = f"0[{max(0, low)}-{min(9, high)}]|" * (low < 10)
        ways += [f"/{sign}({padded}{_naturals(max(0, low), high)})/"] * (high >= 0)
    return f"{lark.terminal(EXPONENT)} {lark.terminal(*ways)}"


def _naturals(low: int, high: int) -> str:
    """A regex for a range of small ones."""
    tens = defaultdict[str, list[str]](list)  # by their last digits
    for ten in range(low // 10, high // 10 + 1):
        tens[f"[{max(0, low - 10 * ten)}-{min(9, high - 10 * ten)}]"].append(str(ten or ""))
    return "|".join(f"({'|'.join(starts)}){last}" for last, starts in tens.items())


def _between(low: Bound, high: Bound | None) -> list[str]:
    """Conditions on a decimal without a sign."""
    return [_above(low)] + ([f"~{_above(Bound(high.value, not high.is_open))}"] if high else [])


def _above(bound: Bound) -> str:
    whole, fraction = _digits(bound.value)
    size, any_fraction = len(whole), r"(\.[0-9]+)?"
    ways = [f"[0-9]{{{size + 1},}}{any_fraction}"]
    ways += [f"{whole[:at]}{more}[0-9]{{{size - at - 1}}}{any_fraction}" for at, more in _higher(whole.rstrip("0"))]
    if zeros := size - len(whole.rstrip("0")):
        later = "|".join(f"0{{{at}}}[1-9][0-9]{{{zeros - at - 1}}}" for at in range(zeros))
        ways.append(f"{whole[:-zeros]}({later}){any_fraction}")
    if zeros := len(fraction) - len(fraction.lstrip("0")):
        ways.append(rf"{whole}\.0{{0,{zeros - 1}}}[1-9][0-9]*")
    ways += [rf"{whole}\.{fraction[:at]}{more}[0-9]*" for at, more in _higher(fraction) if at >= zeros]
    if bound.is_open or fraction:
        ways.append(rf"{whole}\.{fraction}{'0*[1-9]' * bound.is_open}[0-9]*")
    else:
        ways.append(whole + any_fraction)
    return f"/{'|'.join(ways)}/"


def _higher(digits: str) -> list[tuple[int, str]]:
    return [(at, f"[{int(digit) + 1}-9]") for at, digit in enumerate(digits) if digit != "9"]


def _multiples(step: Fraction) -> str:
    """A terminal's text for the multiples without a sign. Nothing unless their last few digits tell them."""
    if step == 1:  # a float is exact up to 15 digits
        return rf"/{_WHOLE}|(0|[1-9][0-9]{{0,14}})\.{_ZEROS}/"
    order = _order(step)
    power = next((each for each in range(order, order + 4) if not _TEN**each % step), None)
    if power is None or _TEN**power / step > _MAX_ENDINGS:
        return ""
    endings = [step * count for count in range(int(_TEN**power / step))]
    if power > 0:
        ways = [f"[1-9][0-9]*{'0' * (power - len(_digits(each)[0]))}{_padded(each)}" for each in endings]
        return f"/{'|'.join([*ways, *map(_padded, endings)])}/"
    last = "|".join(_digits(each)[1][-power:] or "0" for each in endings)
    shorter = f"[0-9]{{1,{-power}}}" if power else "0"
    return rf"/{_WHOLE}(\.({shorter}|[0-9]{{{-power}}}({last})0{{0,20}}))?/"


def _as_schemas(numbers: Numbers) -> list[dict[str, object]]:
    """For llguidance's own test of divisibility, which takes only as many decimals as the step has."""
    assert numbers.step
    schema: dict[str, object] = {"type": "number", "x-guidance": {"whitespace_flexible": False}}
    for bound, names in (
        (numbers.low, ("minimum", "exclusiveMinimum")),
        (numbers.high, ("maximum", "exclusiveMaximum")),
    ):
        schema |= {names[bound.is_open]: _plain(bound.value)} if bound else {}
    steps = {common_multiple(numbers.step, _TEN**-places) for places in range(len(_digits(numbers.step)[1]) + 1)}
    kept = [each for each in sorted(steps) if not Numbers(numbers.low, numbers.high, each).is_empty]
    return [schema | {"multipleOf": _plain(each)} for each in kept]


def common_multiple(one: Fraction, other: Fraction) -> Fraction:
    """The least."""
    return Fraction(math.lcm(one.numerator, other.numerator), math.gcd(one.denominator, other.denominator))


def _plain(value: Fraction) -> float:
    return int(value) if value.denominator == 1 else float(value)


def _padded(value: Fraction) -> str:
    whole, fraction = _digits(value)
    return rf"{whole}\.{fraction}0{{0,20}}" if fraction else rf"{whole}(\.{_ZEROS})?"


def _digits(value: Fraction) -> tuple[str, str]:
    """Before and after the point."""
    places = value.denominator.bit_length()
    whole, fraction = divmod(int(value * 10**places), 10**places)
    return str(whole), str(fraction).zfill(places).rstrip("0")


def _order(value: Fraction) -> int:
    """The power of ten of its first digit."""
    order = len(str(value.numerator)) - len(str(value.denominator))
    return order - (value < _TEN**order)
