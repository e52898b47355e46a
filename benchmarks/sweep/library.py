"""Special functions, array functions, transforms, draws, volumes and solvers, in the order of library.cpp."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from maker import F, Form, Lazy, Maker, Program, Range, jax, jnp, jsp, lax, sp, torch
from programs import RNG, SEED, add, program

ode = Lazy("jax.experimental.ode")
Sized = Callable[[Maker, int], Program]


def add_both(name: str, build: Sized) -> None:
    """`build` is given about how many elements to work on."""
    add(f"{name}_small", lambda m: build(m, m.n(3000)))
    add(f"{name}_large", lambda m: build(m, m.n(300_000)))


# Special functions


def special(name: str, *ranges: Range, in_torch: str | None = None, in_jax: bool = True) -> None:
    """SciPy's function of this name, and the others' if they have it."""
    def build(m: Maker, n: int) -> Program:
        return Program([m.f64(n, within=within) for within in ranges], numpy=getattr(sp.special, name),
                       jax=(lambda *x: getattr(jsp.special, name)(*x)) if in_jax else None,
                       torch=None if in_torch == "" else lambda *x: getattr(torch.special, in_torch or name)(*x))

    add_both(f"special.{name}", build)


def polygamma(order: int, m: Maker, n: int) -> Program:
    return Program([m.f64(n, within=WIDE)], jax=lambda x: jsp.special.polygamma(order, x),
                   torch=lambda x: torch.polygamma(order, x), numpy=lambda x: sp.special.polygamma(order, x))


WIDE = (0.1, 20)
special("ndtr", (-6, 6))
special("log_ndtr", (-12, 6))
special("ndtri", (1e-9, 1))
special("logit", (1e-9, 1))
add_both("special.trigamma", partial(polygamma, 1))
add_both("special.polygamma_3", partial(polygamma, 3))
special("i0e", (-20, 20))
special("i1e", (-20, 20))
special("j0", (-20, 20), in_torch="bessel_j0", in_jax=False)
special("j1", (-20, 20), in_torch="bessel_j1", in_jax=False)
special("xlog1py", WIDE, WIDE)
add_both("special.hypot", lambda m, n: Program([m.f64(n, within=WIDE) for _ in range(2)], lambda xp, *x: xp.hypot(*x)))
special("betaln", WIDE, WIDE, in_torch="")
special("gammainc", WIDE, WIDE)
special("gammaincc", WIDE, WIDE)
special("betainc", WIDE, WIDE, (0, 1), in_torch="")
add_both("special.probit_grad", lambda m, n: Program(
    [m.f64(n, within=(-6, 6))], jax=lambda x: jsp.special.log_ndtr(x).sum(),
    torch=lambda x: torch.special.log_ndtr(x).sum(), wrt=[0]))

# Arrays


def of_rows(name: str, every: Form | None = None, within: Range = (-1, 1), **own: Any) -> None:
    add_both(f"array.{name}", lambda m, n: Program([m.f32(n // 300, 300, within=within)], every, **own))


def padded(name: str, in_torch: str) -> None:
    of_rows(f"pad_{name}", lambda xp, x: xp.pad(x, 3, name), torch=lambda x: F.pad(x[None], (3,) * 4, in_torch)[0])


def segment_sum(m: Maker, n: int) -> Program:
    return Program([m.f32(n // 20, 20), m.ints(n // 20, below=50)], jax=lambda x, ids: jax.ops.segment_sum(x, ids, 50),
                   torch=lambda x, ids: x.new_zeros(50, 20).index_add_(0, ids, x))


of_rows("cumprod", lambda xp, x: x.cumprod(1), (0.9, 1.1))
of_rows("cummax", jax=lambda x: lax.cummax(x, 1), torch=lambda x: x.cummax(1).values,
        numpy=lambda x: np.maximum.accumulate(x, 1))
of_rows("logcumsumexp", jax=lambda x: lax.cumlogsumexp(x, 1), torch=lambda x: x.logcumsumexp(1),
        numpy=lambda x: np.logaddexp.accumulate(x, 1))
of_rows("quantile", lambda xp, x: xp.quantile(x, 0.9, 1))
of_rows("median", lambda xp, x: xp.median(x), (0, 1), torch=lambda x: x.quantile(0.5))
of_rows("flip", lambda xp, x: xp.flip(x, (0, 1)), numpy=lambda x: np.flip(x).copy())
of_rows("roll", lambda xp, x: xp.roll(x, 7, 1))
of_rows("diff", lambda xp, x: xp.diff(x, 2))
of_rows("split", lambda xp, x: x[:, :100] * x[:, 100:200] + x[:, 200:])
padded("edge", "replicate")
padded("reflect", "reflect")
padded("wrap", "circular")
add_both("array.linspace", lambda m, n: Program(
    [m.f64()], lambda xp, start: xp.linspace(start, 5, n, dtype=start.dtype)))
add_both("array.searchsorted", lambda m, n: Program(
    [m.f64(1000, within=(0, 1)), m.f64(n, within=(0, 500))], lambda xp, gaps, x: xp.searchsorted(gaps.cumsum(0), x)))
add_both("array.interp", lambda m, n: Program(
    [m.f64(200, within=(0.1, 1)), m.f64(200), m.f64(n, within=(0, 110))],
    jax=lambda gaps, y, x: jnp.interp(x, gaps.cumsum(), y), numpy=lambda gaps, y, x: np.interp(x, gaps.cumsum(), y)))
add_both("array.unique", lambda m, n: Program([m.ints(n, below=n // 3)], torch=lambda x: x.unique(), numpy=np.unique))
add_both("array.bincount", lambda m, n: Program(
    [m.ints(n, below=100)], lambda xp, x: xp.bincount(x), jax=lambda x: jnp.bincount(x, length=100)))
add_both("array.segment_sum", segment_sum)
add_both("array.shifts", lambda m, n: Program([m.ints(n, below=1 << 20, dtype="int32")], lambda xp, x: x << 5 ^ x >> 3))

# Transforms


def transform(args: list[Any], form: Form) -> Program:
    """`form` takes a module of transforms first. An argument whose last extent is 2 is complex."""
    args = [a.view(np.result_type(a, np.complex64))[..., 0] if a.shape[-1] == 2 else a for a in args]

    def on_scipy(*x: Any) -> Any:
        with sp.fft.set_workers(-1):
            return form(sp.fft, *x)

    return Program(args, lambda xp, *x: form(xp.fft, *x), numpy=on_scipy)


def rows_of(length: int, m: Maker, n: int) -> Program:
    return transform([m.f32(n // length, length, 2)], lambda f, z: f.fft(z))


for length in (64, 1000, 1009):
    add_both(f"fft.rows_of_{length}", partial(rows_of, length))
add_both("fft.inverse_f64", lambda m, n: transform([m.f64(n // 512, 512, 2)], lambda f, z: f.ifft(z)))
add_both("fft.one_line_f64", lambda m, n: transform([m.f64(n, 2)], lambda f, z: f.fft(z)))
add_both("fft.power_spectrum", lambda m, n: transform([m.f32(n // 400, 400)], lambda f, x: abs(f.rfft(x))))
add_both("fft.filter_f64", lambda m, n: transform(
    [m.f64(n // 1024, 1024), m.f64(513, 2)], lambda f, x, response: f.irfft(f.rfft(x) * response)))

# Draws


def draw(name: str, on_jax: Form, **own: Any) -> None:
    forms: dict[str, Any] = {peer: partial(lambda form, a, _: form(a), form) for peer, form in own.items()}
    add_both(f"draw.{name}", lambda m, n: Program(
        [m.f64(n, within=(0.5, 20)), SEED], jax=lambda a, seed: on_jax(jax.random.key(seed), a), **forms))


draw("exponential", lambda key, a: a * jax.random.exponential(key, a.shape),
     torch=lambda a: torch.empty_like(a).exponential_().mul_(a), numpy=lambda a: a * RNG.standard_exponential(len(a)))
draw("gamma", lambda key, a: jax.random.gamma(key, a), torch=lambda a: torch._standard_gamma(a), numpy=RNG.gamma)
draw("beta", lambda key, a: jax.random.beta(key, a, 3.0), numpy=lambda a: RNG.beta(a, 3),
     torch=lambda a: torch.distributions.Beta(a, 3, validate_args=False).sample())
draw("poisson", lambda key, a: jax.random.poisson(key, a), torch=lambda a: torch.poisson(a), numpy=RNG.poisson)
draw("binomial", lambda key, a: jax.random.binomial(key, 100, a / 25), numpy=lambda a: RNG.binomial(100, a / 25),
     torch=lambda a: torch.binomial(torch.full_like(a, 100), a / 25))
draw("truncated_normal", lambda key, a: jax.random.truncated_normal(key, -1, a / 5),
     numpy=lambda a: sp.special.ndtri(RNG.uniform(sp.special.ndtr(-1), sp.special.ndtr(a / 5))))
add_both("draw.dirichlet", lambda m, n: Program(
    [m.f64(10, within=(0.5, 5)), SEED], jax=lambda a, seed: jax.random.dirichlet(jax.random.key(seed), a, [n // 10]),
    torch=lambda a, _: torch._sample_dirichlet(a.expand(n // 10, 10)), numpy=lambda a, _: RNG.dirichlet(a, n // 10)))
add_both("draw.multivariate_normal", lambda m, n: Program(
    [m.f64(10), m.definite(10, 10), SEED],
    jax=lambda mean, c, seed: jax.random.multivariate_normal(jax.random.key(seed), mean, c, [n // 10]),
    torch=lambda mean, c, _: torch.addmm(mean, torch.randn(n // 10, 10, dtype=c.dtype), torch.linalg.cholesky(c).T),
    numpy=lambda mean, c, _: mean + RNG.standard_normal((n // 10, 10)) @ np.linalg.cholesky(c).T))

# Windows


def volume(m: Maker, n: int) -> Any:
    return m.f32(1, 8, n // 1152, 12, 12)


def conv3d(wrt: list[int], m: Maker, n: int) -> Program:
    return Program([volume(m, n), m.f32(16, 8, 3, 3, 3)], jax=lambda x, w: lax.conv(x, w, (1, 1, 1), "SAME"),
                   torch=lambda x, w: F.conv3d(x, w, padding=1), wrt=wrt)


def of_image(name: str, **forms: Any) -> None:
    add_both(f"window.{name}", lambda m, n: Program([m.f32(1, n // 1500, 30, 50)], images=True, **forms))


def padded_pool(x: Any, start: float, combine: Any, stride: int) -> Any:
    return lax.reduce_window(x, start, combine, (1, 3, 3, 1), (1, stride, stride, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])


add_both("window.conv3d", partial(conv3d, []))
add_both("window.conv3d_grad", partial(conv3d, [0, 1]))
add_both("window.causal_conv1d", lambda m, n: Program(
    [m.f32(1, 16, n // 16), m.f32(16, 16, 3)], torch=lambda x, w: F.conv1d(F.pad(x, (4, 0)), w, dilation=2),
    jax=lambda x, w: lax.conv_general_dilated(x, w, [1], [(4, 0)], rhs_dilation=[2])))
add_both("window.max_pool3d", lambda m, n: Program(
    [volume(m, n)], torch=lambda x: F.max_pool3d(x, 2),
    jax=lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 1, 2, 2, 2), (1, 1, 2, 2, 2), "VALID")))
of_image("padded_max_pool", jax=lambda x: padded_pool(x, -np.inf, lax.max, 2), torch=lambda x: F.max_pool2d(x, 3, 2, 1))
of_image("padded_avg_pool", jax=lambda x: padded_pool(x, 0.0, lax.add, 1) / 9, torch=lambda x: F.avg_pool2d(x, 3, 1, 1))
of_image("adaptive_avg_pool", torch=lambda x: F.adaptive_avg_pool2d(x, 7))
of_image("resize_nearest", torch=lambda x: F.interpolate(x, (47, 81)))
of_image("resize_linear", torch=lambda x: F.interpolate(x, (47, 81), mode="bilinear"),
         jax=lambda x: jax.image.resize(x, (1, 47, 81, x.shape[3]), "linear"))
of_image("resize_cubic", torch=lambda x: F.interpolate(x, (47, 81), mode="bicubic"))

# Solvers


def until_still(step: Form, x: Any) -> Any:
    def is_moving(last_two: Any) -> Any:
        return jnp.abs(last_two[1] - last_two[0]).max() > 1e-10

    return lax.while_loop(is_moving, lambda last_two: (last_two[1], step(last_two[1])), (x, step(x)))[1]


def kepler(anomalies: Any) -> Any:
    def newton(f: Form, guess: Any) -> Any:
        return until_still(lambda x: x - f(x) / (1 - 0.6 * jnp.cos(x)), guess)

    return lax.custom_root(lambda x: x - 0.6 * jnp.sin(x) - anomalies, anomalies, newton,
                           lambda linear, y: y / linear(jnp.ones_like(y))).sum()


def ring(xp: Any, x: Any) -> Any:
    return 2.1 * x - xp.roll(x, 1) - xp.roll(x, -1)


def scipy_conjugate_gradient(b: Any) -> Any:
    operator = sp.sparse.linalg.LinearOperator((len(b), len(b)), partial(ring, np), dtype=b.dtype)
    return sp.sparse.linalg.cg(operator, b, rtol=1e-10)[0]


add_both("solver.kepler_grad", lambda m, n: Program([m.f64(n // 10, within=(0, 6))], jax=kepler, wrt=[0]))
add_both("solver.fixed_point", lambda m, n: Program(
    [m.f64(n // 10)], jax=lambda b: until_still(lambda x: jnp.tanh(0.5 * jnp.roll(x, 1) + b), b)))
add_both("solver.conjugate_gradient", lambda m, n: Program(
    [m.f64(n // 3)], jax=lambda b: jsp.sparse.linalg.cg(partial(ring, jnp), b, tol=1e-10)[0],
    numpy=scipy_conjugate_gradient))


@program("solver.lotka_volterra_grad")
def _(m: Maker) -> Program:
    def rates(y: Any, _: Any, p: Any) -> Any:
        return y * jnp.stack([p[0] - p[1] * y[1], p[3] * y[0] - p[2]])

    def loss(p: Any, start: Any) -> Any:
        return (ode.odeint(rates, start, jnp.linspace(0, 20, m.n(21)), p, rtol=1e-8, atol=1e-8) ** 2).sum()

    return Program([m.f64(4, within=(0.8, 1.6)), m.f64(2, within=(2, 4))], jax=loss, wrt=[0, 1])


@program("solver.oscillators")
def _(m: Maker) -> Program:
    def rates(xp: Any, y: Any, _: Any, speeds: Any) -> Any:
        return speeds + xp.sin(xp.roll(y, 1) - y)

    times = np.linspace(0, 5, 11)
    return Program([m.f64(m.n(2000)), m.f64(m.n(2000))],
                   jax=lambda speeds, y: ode.odeint(partial(rates, jnp), y, times, speeds, rtol=1e-8, atol=1e-8),
                   numpy=lambda speeds, y: sp.integrate.solve_ivp(
                       lambda t, y: rates(np, y, t, speeds), (0, 5), y, t_eval=times, rtol=1e-8, atol=1e-8).y.T)
