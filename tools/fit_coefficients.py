"""Derives the constants of the math library. It needs mpmath.

    python3 tools/fit_coefficients.py | clang-format-19 > codegen/math/coefficients.h
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath as mp  # type: ignore

Real = Any  # mpmath has no type annotations.
Function = Callable[[Real], Real]

mp.mp.prec = 400
FLOAT32_BITS = 24
FLOAT64_BITS = 53
NODES = 160
REWEIGHTINGS = 20


@dataclass(frozen=True)
class Fit:
    """A polynomial p that minimises the largest `weight(x) * |p(x) - target(x)|` over an interval."""

    terms: int
    low: Real
    high: Real
    target: Function
    weight: Function


@dataclass(frozen=True)
class Polynomial:
    name: str
    meaning: str
    float32: Fit | None
    float64: Fit


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def least_squares(xs: Sequence[Real], ys: Sequence[Real], weights: Sequence[Real], powers: range) -> list[Real]:
    """The coefficients of the given powers of x."""
    moments, projections = [], []
    column = list(weights)
    for _ in range(2 * powers.stop):
        moments.append(mp.fsum(column))
        projections.append(mp.fdot(column, ys))
        column = [c * x for c, x in zip(column, xs)]
    normal = mp.matrix([[moments[i + j] for j in powers] for i in powers])
    return list(mp.lu_solve(normal, mp.matrix([projections[i] for i in powers])))


def solve(fit: Fit, bits: int) -> tuple[list[Real], Real]:
    """Coefficients of the given precision, lowest power first, and their largest weighted error."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    xs = [middle + radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    ys = [fit.target(x) for x in xs]
    powers = [[x**k for k in range(fit.terms)] for x in xs]
    importance = [abs(fit.weight(x)) for x in xs]

    def errors(coefficients: Sequence[Real]) -> list[Real]:
        return [w * abs(mp.fdot(coefficients, row) - y) for row, y, w in zip(powers, ys, importance)]

    # Lawson's algorithm: least squares, reweighted by its own errors, tends to the minimax fit.
    weights = [w * w for w in importance]
    for _ in range(REWEIGHTINGS):
        found = errors(least_squares(xs, ys, weights, range(fit.terms)))
        floor = max(found) / 10
        weights = [w * (error + floor) / floor for w, error in zip(weights, found)]

    # Round one coefficient at a time, so that the later ones make up for it.
    coefficients: list[Real] = []
    rest = ys
    for power in range(fit.terms):
        coefficients.append(rounded(least_squares(xs, rest, weights, range(power, fit.terms))[0], bits))
        rest = [y - coefficients[-1] * x**power for x, y in zip(xs, rest)]
    return coefficients, max(errors(coefficients))


def both(terms: tuple[int, int], low: Real, high: Real, target: Function, weight: Function) -> tuple[Fit, Fit]:
    return Fit(terms[0], low, high, target, weight), Fit(terms[1], low, high, target, weight)


def even_tail(function: Function) -> tuple[Function, Function]:
    """The target and weight for function(x) = 1 + z p(z), with z = x^2."""
    return lambda z: (function(mp.sqrt(z)) - 1) / z, lambda z: z / function(mp.sqrt(z))


def odd_tail(function: Function) -> tuple[Function, Function]:
    """The same for function(x) = x + x z p(z)."""
    return even_tail(lambda x: function(x) / x)


def log1p_tail(terms: int, low: Real, high: Real) -> Fit:
    return Fit(terms, low, high, lambda f: (mp.log1p(f) - f) / f**2, lambda f: f**2 / mp.log1p(f))


def atanh_tail(terms: int, high: Real) -> Fit:
    target, weight = odd_tail(mp.atanh)
    return Fit(terms, 0, high, lambda z: 2 * target(z), lambda z: weight(z) / 2)


def erf_exponent(terms: int, high: Real) -> Fit:
    # The floor under the weight keeps erfc small enough at the end that erf rounds to 1.
    return Fit(terms, 0, high, lambda a: mp.log(mp.erfc(a)) / a + 1,
               lambda a: a * (mp.erfc(a) / mp.erf(a) + 8 * mp.erfc(high)))


def erfc_factor(terms: int, high: Real) -> Fit:
    def factor(t: Real) -> Real:
        a = 4 * (0.5 + t) / (0.5 - t)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)

    return Fit(terms, -0.5, high / (high + 4) - 0.5, lambda t: (factor(t) - 1) / (t + 0.5),
               lambda t: (t + 0.5) / factor(t))


def erfinv_at(w: Real) -> Real:
    """erfinv(a), where w = -log(1 - a^2)."""
    return mp.erfinv(mp.sqrt(-mp.expm1(-w)))


def erfinv_factor(w: Real) -> Real:
    return erfinv_at(w) / mp.sqrt(-mp.expm1(-w))


def erfinv_tail(terms: int, bits: int) -> Fit:
    def root(t: Real) -> Real:
        return 1 / (t + 0.375)

    # The largest float below 1 has w = (bits - 1) log(2).
    return Fit(terms, 1 / mp.sqrt(bits * mp.ln2) - 0.375, 0.125, lambda t: erfinv_at(root(t) ** 2) - root(t),
               lambda t: 1 / erfinv_at(root(t) ** 2))


def stirling_tail(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_tail(z: Real) -> Real:
    x = 1 / mp.sqrt(z)
    return (mp.digamma(x) - mp.log(x) + 0.5 / x) / z


def bessel_near(function: Callable[[int, Real], Real], order: int, z: Real) -> Real:
    """The function of x = sqrt(z), over its leading power."""
    return function(order, mp.sqrt(z)) / (mp.sqrt(z) / 2) ** order


def hankel_factor(order: int, z: Real) -> Real:
    """P + i Q at x = 1 / sqrt(z)."""
    x = 1 / mp.sqrt(z)
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * order + 1) * mp.pi / 4 - x)


def bessel_polynomials(order: int) -> list[Polynomial]:
    def modified(z: Real) -> Real:
        return bessel_near(mp.besseli, order, z)

    def far(t: Real) -> Real:
        x = 1 / (t + mp.mpf(1) / 16)
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    i, j, lead = f"i{order}", f"j{order}", " x / 2" if order else ""
    return [
        Polynomial(f"{i}_near", f"{i}(x) = (1 + x^2 p(x^2)){lead}, for |x| <= 8",
                   *both((9, 15), 0, 64, lambda z: (modified(z) - 1) / z, lambda z: z / modified(z))),
        Polynomial(f"{i}_far", f"{i}(x) = e^x p(1 / x - 1/16) / sqrt(x), for x >= 8",
                   *both((6, 24), -1 / 16, 1 / 16, far, lambda t: 2.5)),
        Polynomial(f"{j}_near", f"{j}(x) = p(x^2 - 32){lead}, for |x| <= 8",
                   *both((11, 16), -32, 32, lambda t: bessel_near(mp.besselj, order, t + 32), lambda t: 1)),
        Polynomial(f"{j}_cosine", f"P in Hankel's form of {j}(x) is p(1 / x^2), for x >= 8",
                   *both((4, 12), 0, 1 / 64, lambda z: hankel_factor(order, z).real, lambda z: 1)),
        Polynomial(f"{j}_sine", "Q is p(1 / x^2) / x",
                   *both((4, 12), 0, 1 / 64, lambda z: hankel_factor(order, z).imag / mp.sqrt(z), lambda z: 1 / 8)),
    ]


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)
# The reductions round their quotients, so a reduced argument can lie a little outside its ideal interval.
EXP_RADIUS = 1.001 * mp.ln2 / 2
ANGLE_SQUARED = (1.02 * mp.pi / 4) ** 2
LOG_QUOTIENT_SQUARED = 1.001 * (3 - 2 * mp.sqrt(2)) ** 2

POLYNOMIALS = [
    Polynomial("exp_tail", "e^r = 1 + r + r^2 p(r), for |r| <= log(2) / 2",
               *both((5, 10), -EXP_RADIUS, EXP_RADIUS, lambda r: (mp.expm1(r) - r) / r**2,
                     lambda r: r**2 / mp.expm1(r))),
    Polynomial("log_tail", "log(1 + f) = f + f^2 p(f) in float32, and 2 s + s^3 p(s^2) with s = f / (2 + f) in "
               "float64,\n/// for sqrt(1/2) <= 1 + f <= sqrt(2)",
               log1p_tail(8, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1), atanh_tail(7, LOG_QUOTIENT_SQUARED)),
    Polynomial("softplus_tail", "The same two forms, for 0 <= f <= 1", log1p_tail(8, 0, 1), atanh_tail(9, 1 / 9)),
    Polynomial("precise_log_tail", "log(1 + f) = 2 s + 2/3 s^3 + s^5 p(s^2), on the terms of `log_tail`", None,
               Fit(7, 0, LOG_QUOTIENT_SQUARED, lambda z: 2 * (odd_tail(mp.atanh)[0](z) - mp.mpf(1) / 3) / z,
                   lambda z: z * z / 2)),
    Polynomial("sin_tail", "sin(r) = r + r^3 p(r^2), for |r| <= pi / 4",
               *both((3, 6), 0, ANGLE_SQUARED, *odd_tail(mp.sin))),
    Polynomial("cos_tail", "cos(r) = 1 + r^2 p(r^2), for |r| <= pi / 4",
               *both((3, 6), 0, ANGLE_SQUARED, *even_tail(mp.cos))),
    Polynomial("cot_tail", "r cot(r) = 1 + r^2 p(r^2), for |r| <= pi / 4",
               *both((4, 9), 0, ANGLE_SQUARED, *even_tail(lambda r: r * mp.cot(r)))),
    Polynomial("asin_tail", "asin(x) = x + x^3 p(x^2), for |x| <= 1/2", *both((5, 12), 0, 0.25, *odd_tail(mp.asin))),
    Polynomial("atan_tail", "atan(x) = x + x^3 p(x^2), for |x| <= 1", *both((8, 20), 0, 1, *odd_tail(mp.atan))),
    Polynomial("erf_exponent", "erf(a) = 1 - e^(a p(a) - a), from 0 to 4 in float32 and to 6 in float64",
               erf_exponent(8, 4), erf_exponent(24, 6)),
    Polynomial("erfc_factor", "erfc(a) = e^(-a^2) (1 + u p(u - 1/2)) / (1 + 2 a), with u = a / (a + 4), until it is 0",
               erfc_factor(10, mp.mpf(10.5)), erfc_factor(23, mp.mpf(27.5))),
    Polynomial("erfinv_factor", "erfinv(a) = a p(w), with w = -log(1 - a^2) <= 4",
               *both((9, 20), 0, 4, erfinv_factor, lambda w: 1 / erfinv_factor(w))),
    Polynomial("erfinv_tail", "erfinv(a) = s + p(1 / s - 3/8), with s = sqrt(w) >= 2",
               erfinv_tail(8, FLOAT32_BITS), erfinv_tail(30, FLOAT64_BITS)),
    Polynomial("lgamma_factor", "lgamma(2 + t) = t (t + 1) p(t), for |t| <= 1", None,
               Fit(28, -1, 1, lambda t: mp.loggamma(2 + t) / (t * (t + 1)), lambda t: 2)),
    Polynomial("stirling_tail", "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + p(1 / x^2) / x, for x >= 3", None,
               Fit(11, 0, 1 / 9, stirling_tail, lambda z: 4 * z)),
    Polynomial("digamma_factor", "digamma(x) = (x - root) (1 + p(x - 2)) / x, for 1 <= x <= 3", None,
               Fit(22, -1, 1, lambda t: (2 + t) * mp.digamma(2 + t) / (2 + t - DIGAMMA_ROOT) - 1, lambda t: 0.7)),
    Polynomial("digamma_tail", "digamma(x) = log(x) - 1 / (2 x) + p(1 / x^2) / x^2, for x >= 3", None,
               Fit(11, 0, 1 / 9, digamma_tail, lambda z: z)),
    *bessel_polynomials(0),
    *bessel_polynomials(1),
]


def parts(x: Real, widths: Iterable[int]) -> list[Real]:
    """Positive numbers with so many significant bits each, whose sum is close to x."""
    found = []
    for bits in widths:
        found.append(mp.fadd(x, 0, prec=bits, rounding="d"))
        x -= found[-1]
    return found


def braces(values: Iterable[Real]) -> str:
    """Hexadecimal floats, which are exact."""
    halves = (float(value).hex().split("p") for value in values)
    return "{" + ", ".join(f"{digits.rstrip('0').rstrip('.')}p{exponent}" for digits, exponent in halves) + "}"


def declare(comment: str, declaration: str, *members: str) -> None:
    value = members[0] if len(members) == 1 else "{" + ", ".join(members) + ",}"
    print(f"/// {comment}.\ninline constexpr {declaration}{value};\n")


def declare_polynomial(polynomial: Polynomial) -> None:
    members, errors = [], []
    for name, fit, bits in ("float32", polynomial.float32, FLOAT32_BITS), ("float64", polynomial.float64, FLOAT64_BITS):
        coefficients: list[Real] = []
        if fit:
            coefficients, error = solve(fit, bits)
            errors.append(f"2^{float(mp.log(error, 2)):.1f}")
        members.append(f".{name} = {braces(coefficients)}")
    comment = f"{polynomial.meaning}.\n/// Relative error: {' and '.join(errors)}"
    declare(comment, f"Polynomial {polynomial.name}", *members)


def declare_quadrature(count: int) -> None:
    nodes, weights = mp.gauss_quadrature(count, "legendre01")
    declare("The nodes of a Gauss-Legendre rule from 0 to 1", "std::array legendre_nodes", braces(nodes))
    declare("Their weights", "std::array legendre_weights", braces(weights))


def declare_constants() -> None:
    declare("log(2), with a first part whose product with any exponent is exact",
            "PerWidth<std::array<double, 2>> ln2_parts", f".float32 = {braces(parts(mp.ln2, (15, 24)))}",
            f".float64 = {braces(parts(mp.ln2, (42, 53)))}")
    declare("pi / 2, as a sum of positive floats", "PerWidth<std::array<double, 3>> half_pi_parts",
            f".float32 = {braces(parts(mp.pi / 2, [FLOAT32_BITS] * 3))}",
            f".float64 = {braces(parts(mp.pi / 2, [FLOAT64_BITS] * 3))}")
    declare("The same in float64, with three parts whose products with a 20-bit integer are exact",
            "std::array half_pi_short_parts", braces(parts(mp.pi / 2, (33, 33, 33, 53))))
    for comment, name, value in (("2 / 3", "two_thirds", mp.mpf(2) / 3), ("1 / log(10)", "log10e", 1 / mp.ln10),
                                 ("The positive root of digamma", "digamma_root", DIGAMMA_ROOT)):
        declare(f"{comment}, as a sum of two float64", f"std::array {name}_parts", braces(parts(value, (53, 53))))
    declare("B(2k) / (2k)! for the Bernoulli numbers B, from k = 1", "std::array euler_maclaurin",
            braces(mp.bernoulli(2 * k) / mp.factorial(2 * k) for k in range(1, 10)))
    declare_quadrature(32)

    count = 20
    with mp.workprec(64 * (count + 1)):
        words = [int(mp.ldexp(2 / mp.pi, 64 * i)) % 2**64 for i in range(count)]
    declare("The bits of 2 / pi, highest first; the binary point follows the first word",
            f"std::array<std::uint64_t, {count}> two_over_pi_words", "{" + ", ".join(f"{w:#018x}" for w in words) + "}")


def main() -> None:
    print("#pragma once\n\n// Written by tools/fit_coefficients.py. Polynomials list their lowest power first.\n")
    print('#include <array>\n#include <cstdint>\n\n#include "codegen/math/floats.h"\n')
    print("namespace kroton::codegen::math::coefficients {\n")
    for polynomial in POLYNOMIALS:
        declare_polynomial(polynomial)
    declare_constants()
    print("}  // namespace kroton::codegen::math::coefficients")


if __name__ == "__main__":
    main()
