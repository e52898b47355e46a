"""Linear algebra beyond the group "linalg", in the order of matrices.cpp."""

from typing import Any

import numpy as np
from maker import Maker, Program, jsp, sp, torch
from programs import add, cholesky, program


def shape_for(m: Maker, batch: int, rows: int, columns: int) -> list[int]:
    """A batch of 0 is none. Sides up to 4 do not follow the scale."""
    return [*([m.n(batch)] if batch else []), *(m.n(side) if side > 4 else side for side in (rows, columns))]


def magnitudes(parts: Any) -> list[Any]:
    return [abs(part) for part in parts]


def orthogonal(size: str, batch: int, rows: int, columns: int) -> None:
    def make(m: Maker, other: int = 0) -> Any:
        return m.f64(*shape_for(m, batch, rows, other or columns))

    add(f"matrix.qr_{size}", lambda m: Program([make(m)], lambda xp, a: magnitudes(xp.linalg.qr(a))))
    add(f"matrix.svd_{size}", lambda m: Program(
        [make(m)], lambda xp, a: magnitudes(xp.linalg.svd(a, full_matrices=False))))
    add(f"matrix.pinv_{size}", lambda m: Program([make(m)], lambda xp, a: xp.linalg.pinv(a)))
    if not batch:
        add(f"matrix.lstsq_{size}", lambda m: Program(
            [make(m), make(m, 1)], lambda xp, a, b: xp.linalg.lstsq(a, b, rcond=None)[0]))


orthogonal("3", 5000, 3, 3)
orthogonal("24", 100, 32, 24)
orthogonal("tall", 0, 5000, 20)
orthogonal("400", 0, 500, 400)

add("matrix.lu_300", lambda m: Program(
    [m.f64(m.n(300), m.n(300))], jax=lambda a: jsp.linalg.lu(a)[1:], torch=lambda a: torch.linalg.lu(a)[1:],
    numpy=lambda a: sp.linalg.lu(a, p_indices=True, check_finite=False)[1:]))
add("matrix.cho_solve_400", lambda m: Program(
    [m.regular(m.n(400), m.n(400)), m.f64(m.n(400), m.n(50))],
    jax=lambda lower, b: jsp.linalg.cho_solve((lower, True), b), torch=lambda lower, b: torch.cholesky_solve(b, lower),
    numpy=lambda lower, b: sp.linalg.cho_solve((lower, True), b, check_finite=False)))


def expm(a: Any) -> Program:
    return Program([a], jax=lambda a: jsp.linalg.expm(a), torch=lambda a: torch.linalg.matrix_exp(a),
                   numpy=lambda a: sp.linalg.expm(a))


add("matrix.expm_4", lambda m: expm(m.f64(m.n(2000), 4, 4)))
add("matrix.expm_200", lambda m: expm(m.f64(m.n(200), m.n(200), within=(-0.2, 0.2))))
add("matrix.power_200", lambda m: Program([m.regular(m.n(200), m.n(200))], lambda xp, a: xp.linalg.matrix_power(a, 11)))
add("matrix.kron", lambda m: Program(
    [m.f64(m.n(20), m.n(20)), m.f64(m.n(30), m.n(30))], lambda xp, a, b: xp.kron(a, b)))
add("matrix.cross_f32", lambda m: Program(
    [m.f32(m.n(100_000), 3), m.f32(m.n(100_000), 3)], lambda xp, a, b: xp.cross(a, b),
    torch=lambda a, b: torch.linalg.cross(a, b)))


@program("matrix.symmetric_log_grad_3")
def _(m: Maker) -> Program:
    def logarithm(xp: Any, a: Any) -> Any:
        values, vectors = xp.linalg.eigh(a + a.mT)
        return (vectors * xp.log(values)[..., None, :]) @ vectors.mT

    return Program([m.definite(m.n(5000), 3, 3)], logarithm, wrt=[0])


def square(size: str, batch: int, side: int, dtype: Any) -> None:
    def regular(m: Maker) -> Any:
        return m.regular(*shape_for(m, batch, side, side)).astype(dtype)

    def definite(m: Maker) -> Any:
        return m.definite(*shape_for(m, batch, side, side)).astype(dtype)

    add(f"matrix.inv_{size}", lambda m: Program([regular(m)], lambda xp, a: xp.linalg.inv(a)))
    add(f"matrix.det_{size}", lambda m: Program([regular(m)], lambda xp, a: xp.linalg.det(a)))
    add(f"matrix.cholesky_{size}", lambda m: cholesky(definite(m)))
    add(f"matrix.eigenvalues_{size}", lambda m: Program([definite(m)], lambda xp, a: xp.linalg.eigvalsh(a)))


square("2", 20_000, 2, np.float64)
square("3_f32", 10_000, 3, np.float32)
square("60_f32", 30, 60, np.float32)
square("500_f32", 0, 500, np.float32)
