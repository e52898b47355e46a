#pragma once

// Written by tools/fit_coefficients.py. Polynomials list their lowest power first.

#include <array>
#include <cstdint>

#include "codegen/math/floats.h"

namespace kroton::codegen::math::coefficients {

/// e^r = 1 + r + r^2 p(r), for |r| <= log(2) / 2.
/// Relative error: 2^-26.1 and 2^-55.5.
inline constexpr Polynomial exp_tail{
    .float32 = {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555718p-5, 0x1.1227b8p-7, 0x1.6b7182p-10},
    .float64 = {0x1.0000000000005p-1, 0x1.555555555553ep-3, 0x1.55555555520ecp-5, 0x1.1111111117c06p-7,
                0x1.6c16c17f3c2acp-10, 0x1.a01a017c212fcp-13, 0x1.a019a66fa25b8p-16, 0x1.71de77831a50dp-19,
                0x1.28a2c8f19829ep-22, 0x1.ae86e309d60c2p-26},
};

/// log(1 + f) = f + f^2 p(f) in float32, and 2 s + s^3 p(s^2) with s = f / (2 + f) in float64,
/// for sqrt(1/2) <= 1 + f <= sqrt(2).
/// Relative error: 2^-25.0 and 2^-59.5.
inline constexpr Polynomial log_tail{
    .float32 = {-0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004bp-2, 0x1.98d2b2p-3, -0x1.535a0cp-3, 0x1.3182cep-3,
                -0x1.251696p-3, 0x1.65fc36p-4},
    .float64 = {0x1.5555555555593p-1, 0x1.999999997fa91p-2, 0x1.249249421cbe5p-2, 0x1.c71c51e5abeefp-3,
                0x1.7466466483267p-3, 0x1.39a0f3e879b11p-3, 0x1.2f0d788466983p-3},
};

/// The same two forms, for 0 <= f <= 1.
/// Relative error: 2^-24.9 and 2^-54.2.
inline constexpr Polynomial softplus_tail{
    .float32 = {-0x1.ffff14p-2, 0x1.5535dep-2, -0x1.fd1366p-3, 0x1.884542p-3, -0x1.19af52p-3, 0x1.446fbep-4,
                -0x1.eca168p-6, 0x1.5f9e5ap-8},
    .float64 = {0x1.5555555555937p-1, 0x1.99999998ebd36p-2, 0x1.249249782cc76p-2, 0x1.c71c4a6cc2323p-3,
                0x1.746250039f5b6p-3, 0x1.3aa92752a5cd8p-3, 0x1.163f7280567bep-3, 0x1.959e5580c7p-4,
                0x1.6b4faa4ff91fp-3},
};

/// log(1 + f) = 2 s + 2/3 s^3 + s^5 p(s^2), on the terms of `log_tail`.
/// Relative error: 2^-66.3.
inline constexpr Polynomial precise_log_tail{
    .float32 = {},
    .float64 = {0x1.9999999999b33p-2, 0x1.2492492457797p-2, 0x1.c71c722debbeep-3, 0x1.745ce9b43855p-3,
                0x1.3b1ef4cb68ffap-3, 0x1.0f7f17d0b69aap-3, 0x1.0e4a7c6a7db02p-3},
};

/// sin(r) = r + r^3 p(r^2), for |r| <= pi / 4.
/// Relative error: 2^-27.7 and 2^-57.5.
inline constexpr Polynomial sin_tail{
    .float32 = {-0x1.555544p-3, 0x1.1106aap-7, -0x1.990d76p-13},
    .float64 = {-0x1.5555555555545p-3, 0x1.111111110f261p-7, -0x1.a01a019b4bc21p-13, 0x1.71de34ca74959p-19,
                -0x1.ae5ddd984c341p-26, 0x1.5d6b2fcfc702ep-33},
};

/// cos(r) = 1 + r^2 p(r^2), for |r| <= pi / 4.
/// Relative error: 2^-24.4 and 2^-53.4.
inline constexpr Polynomial cos_tail{
    .float32 = {-0x1.ffffa8p-2, 0x1.553c7ep-5, -0x1.63f924p-10},
    .float64 = {-0x1.fffffffffff79p-2, 0x1.555555554d9f4p-5, -0x1.6c16c162a042bp-10, 0x1.a019f6e3239cdp-16,
                -0x1.27decb8c03dbfp-22, 0x1.1b682bd6130b3p-29},
};

/// r cot(r) = 1 + r^2 p(r^2), for |r| <= pi / 4.
/// Relative error: 2^-27.0 and 2^-56.6.
inline constexpr Polynomial cot_tail{
    .float32 = {-0x1.55554p-2, -0x1.6c2a66p-6, -0x1.129adcp-9, -0x1.057712p-12},
    .float64 = {-0x1.5555555555574p-2, -0x1.6c16c16c0f6e1p-6, -0x1.1566abc4e4628p-9, -0x1.bbd776157bf4ep-13,
                -0x1.66a9846eed3ebp-16, -0x1.22705551f222ep-19, -0x1.d904ca56e11efp-23, -0x1.6766b6b7a7ddfp-26,
                -0x1.aff6422ada77p-29},
};

/// asin(x) = x + x^3 p(x^2), for |x| <= 1/2.
/// Relative error: 2^-27.6 and 2^-55.9.
inline constexpr Polynomial asin_tail{
    .float32 = {0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b72p-5, 0x1.8c415ap-6, 0x1.5959aap-5},
    .float64 = {0x1.555555555539p-3, 0x1.333333336e801p-4, 0x1.6db6db427b2b3p-5, 0x1.f1c72c38a6809p-6,
                0x1.6e89f448d0e07p-6, 0x1.1c6be11bedc0cp-6, 0x1.c6fdccb051d37p-7, 0x1.8ec2b3195b088p-7,
                0x1.abd1dda7a920ep-8, 0x1.3ff2f296bad3cp-6, -0x1.09d0794f72cc3p-6, 0x1.056c826eff07ep-5},
};

/// atan(x) = x + x^3 p(x^2), for |x| <= 1.
/// Relative error: 2^-25.8 and 2^-57.6.
inline constexpr Polynomial atan_tail{
    .float32 = {-0x1.5554dcp-2, 0x1.9978eep-3, -0x1.230abp-3, 0x1.b4dfdcp-4, -0x1.3553f6p-4, 0x1.61f768p-5,
                -0x1.0c243p-6, 0x1.7ec274p-9},
    .float64 = {-0x1.5555555555526p-2, 0x1.99999999955b6p-3,  -0x1.249249237f5f5p-3,  0x1.c71c717fd0df1p-4,
                -0x1.745d11ae87269p-4, 0x1.3b13669aba119p-4,  -0x1.110e51299f372p-4,  0x1.e1bba6774a8b8p-5,
                -0x1.ae5e72a54d37dp-5, 0x1.82dad65b26ca1p-5,  -0x1.59a3f9d35fe24p-5,  0x1.2c2e4e417e9cfp-5,
                -0x1.e9f9d523569c2p-6, 0x1.683c78af41eabp-6,  -0x1.c78f21ab2687bp-7,  0x1.d7b81bb46504ap-8,
                -0x1.7a386f6bffd1bp-9, 0x1.b3f9066f31358p-11, -0x1.3f34ac3456fc7p-13, 0x1.bbeadf2a61069p-17},
};

/// erf(a) = 1 - e^(a p(a) - a), from 0 to 4 in float32 and to 6 in float64.
/// Relative error: 2^-24.6 and 2^-55.2.
inline constexpr Polynomial erf_exponent{
    .float32 = {-0x1.06ebaep-3, -0x1.45f296p-1, -0x1.a52154p-4, 0x1.3c97e8p-6, -0x1.b4182p-13, -0x1.47b8p-10,
                0x1.8eea4p-12, -0x1.54d4bep-15},
    .float64 = {-0x1.06eba8214db68p-3,  -0x1.45f306dc9c8d5p-1,  -0x1.a4f4e2a1a9853p-4,  0x1.396685905c4c8p-6,
                0x1.b6b6a372b398cp-13,  -0x1.bca693bfdac67p-10, 0x1.3566510c15b43p-11,  -0x1.b2a520eb2673fp-16,
                -0x1.0e2bf83927ce4p-14, 0x1.eff962651210fp-16,  -0x1.a6a553157abefp-19, -0x1.a7da82c2edbe1p-19,
                0x1.1499ea6d5cf38p-19,  -0x1.3bdaf01f33bbbp-21, 0x1.7da8465f458ap-26,   0x1.050a9cd86de2dp-24,
                -0x1.1931e4ce805p-25,   0x1.5f8b9eebb30ebp-27,  -0x1.33845f69eac57p-29, 0x1.863bb4b02a42bp-32,
                -0x1.62fdeb94e2f86p-35, 0x1.b911e3e635a63p-39,  -0x1.500310eee9d94p-43, 0x1.da185ee2d8f7bp-49},
};

/// erfc(a) = e^(-a^2) (1 + u p(u - 1/2)) / (1 + 2 a), with u = a / (a + 4), until it is 0.
/// Relative error: 2^-25.9 and 2^-56.8.
inline constexpr Polynomial erfc_factor{
    .float32 = {0x1.dd2c8ep-2, -0x1.7d8f18p+0, 0x1.8d4e2p+1, -0x1.479442p+2, 0x1.c054eap+2, -0x1.00267ap+3,
                0x1.dee0a6p+2, -0x1.69dadep+2, 0x1.8de5b2p+1, 0x1.c3f30ep-1},
    .float64 = {0x1.dd2c8b74febf6p-2,  -0x1.7d8f1c4524743p+0, 0x1.8d4ecb405c61p+1,   -0x1.47938f4c730c3p+2,
                0x1.c0398cb6f1694p+2,  -0x1.00428c8fea1bep+3, 0x1.e1a95643174e6p+2,  -0x1.625ed0982d01ep+2,
                0x1.63f2604f6e0f8p+1,  -0x1.a2bededb6bf44p-2, -0x1.77d6579dfac02p-1, 0x1.4dcda2d5a55cap-1,
                -0x1.1ed42df355b48p-4, -0x1.09f1d11b03448p-2, 0x1.36ada0256a06cp-3,  0x1.22431e2b27313p-4,
                -0x1.a693747a6340ap-4, -0x1.5482f8ab261fp-7,  0x1.e7003e90152aap-5,  -0x1.5912ad421c224p-9,
                -0x1.f2510feb88e1ep-6, 0x1.6fce7158badffp-10, 0x1.3a51c7c908e1bp-7},
};

/// erfinv(a) = a p(w), with w = -log(1 - a^2) <= 4.
/// Relative error: 2^-24.7 and 2^-54.4.
inline constexpr Polynomial erfinv_factor{
    .float32 = {0x1.c5bf88p-1, 0x1.db2a68p-3, 0x1.7a4b7p-7, -0x1.309d2cp-9, -0x1.27af06p-13, 0x1.ca362cp-15,
                -0x1.c47794p-22, -0x1.ca2a2cp-21, 0x1.1f6ba4p-24},
    .float64 = {0x1.c5bf891b4ef6bp-1,   0x1.db29fb2fee57p-3,    0x1.7a72e72c29f2bp-7,  -0x1.3211025ff52cap-9,
                -0x1.0c86b78f7085fp-13, 0x1.8701411e94c23p-15,  0x1.0f209eb8c20e7p-19, -0x1.0fd7a07936836p-20,
                -0x1.3e9a296e32255p-25, 0x1.8398b6cb56152p-26,  0x1.071ae44f4317ap-30, -0x1.6bb9e5e68d0b6p-31,
                0x1.eebcbfbf9fad5p-35,  -0x1.32bec0a81da86p-36, 0x1.55acda07505bbp-37, -0x1.5f28cd53be617p-39,
                0x1.95e43d759aa9p-42,   -0x1.19a25f5a5e249p-45, 0x1.bd29aa30265bfp-50, -0x1.37ba8b8f4af55p-55},
};

/// erfinv(a) = s + p(1 / s - 3/8), with s = sqrt(w) >= 2.
/// Relative error: 2^-26.0 and 2^-55.6.
inline constexpr Polynomial erfinv_tail{
    .float32 = {-0x1.5663c8p-3, 0x1.784aa8p-6, 0x1.0080b8p-1, -0x1.f61a6ap-1, 0x1.bea2a8p-3, -0x1.004e98p-4,
                0x1.0e869ep+3, -0x1.a7fa1ap+3},
    .float64 = {-0x1.5663cc56c27b9p-3,  0x1.784c6b69d2d98p-6,   0x1.008a4df7d1cf7p-1,   -0x1.f6540806749a3p-1,
                0x1.8cebf5ba38332p-3,   0x1.a995147640e3fp-5,   0x1.62540da87b9c8p+3,   -0x1.89c05931992b1p+4,
                -0x1.83ee71b8bf38dp+6,  0x1.de5296b08603cp+8,   0x1.c9862289877b8p+8,   -0x1.08c0e0138c39fp+13,
                0x1.25cc5ffced7e9p+14,  0x1.cd34547013538p+15,  -0x1.cc82231f74364p+18, 0x1.daef1098ac1ffp+19,
                0x1.050bb511a1bd2p+22,  -0x1.072cd7e1d4e8bp+25, -0x1.b925960cfd83bp+25, 0x1.0e6226c578b07p+29,
                0x1.6da90230da382p+32,  -0x1.8408277108b19p+31, -0x1.0b1007270a8c6p+38, -0x1.8fdf7a279e80ep+38,
                0x1.6b22499e7091dp+42,  0x1.21bc9eeea48c6p+44,  -0x1.2a4b006323ec9p+45, -0x1.fb6d8746d23b2p+47,
                -0x1.863beec81a54ap+48, -0x1.463cd577d2fa6p+47},
};

/// lgamma(2 + t) = t (t + 1) p(t), for |t| <= 1.
/// Relative error: 2^-56.4.
inline constexpr Polynomial lgamma_factor{
    .float32 = {},
    .float64 = {0x1.b0ee6072093cep-2,   -0x1.9ae6509ea109cp-4,  0x1.0e0c9df2935fap-5,  -0x1.95ce223a9d8e5p-7,
                0x1.4797485392d74p-8,   -0x1.145121f91e61p-9,   0x1.dfebcfa03e3d8p-11, -0x1.a96a405882c31p-12,
                0x1.7ed73017acd72p-13,  -0x1.5c86aad7ab996p-14, 0x1.402f7fd8809cep-15, -0x1.28517cffc0fdap-16,
                0x1.13db589436862p-17,  -0x1.021c6d524d054p-18, 0x1.e64977cf0fd2p-20,  -0x1.cbcc76eb72469p-21,
                0x1.a8bc80aeb8f3fp-22,  -0x1.8be4c514a570ep-23, 0x1.c16e6762daddbp-24, -0x1.d2ac8981c1959p-25,
                0x1.7af8811ebea9cp-28,  0x1.4f5a776e90dacp-30,  0x1.1a33d1fe4833dp-26, -0x1.5ad30c201cfbfp-27,
                -0x1.2dceeedf5d5e1p-28, 0x1.87b6620027e25p-29,  0x1.b4268e25629ffp-30, -0x1.e141c8b5a6b15p-31},
};

/// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + p(1 / x^2) / x, for x >= 3.
/// Relative error: 2^-59.0.
inline constexpr Polynomial stirling_tail{
    .float32 = {},
    .float64 = {0x1.555555555551fp-4, -0x1.6c16c16b2bde2p-9, 0x1.a019fedaae51fp-11, -0x1.3812738ae2a67p-11,
                0x1.b9155e85dc665p-11, -0x1.f24936d4d8e5bp-10, 0x1.884f41bf6a45dp-8, -0x1.65aa0be9d3bd7p-6,
                0x1.2b3ef965cd194p-4, -0x1.66146661afc1ep-3, 0x1.a96e14bb3355ap-3},
};

/// digamma(x) = (x - root) (1 + p(x - 2)) / x, for 1 <= x <= 3.
/// Relative error: 2^-54.7.
inline constexpr Polynomial digamma_factor{
    .float32 = {},
    .float64 = {0x1.2427a8ce6d748p-1,   0x1.0e295ab52c7fbp-2,  -0x1.5e1e6eae23d4fp-5,  0x1.4455319074661p-7,
                -0x1.5c2e7420235aep-9,  0x1.93ef4f2496edep-11, -0x1.ea9319710ac41p-13, 0x1.32a38d15686d2p-14,
                -0x1.86b7faf3d805cp-16, 0x1.f85a8f487fc67p-18, -0x1.48774dc45abd4p-19, 0x1.ae8f6921d25dbp-21,
                -0x1.1b87cc4c6907ap-22, 0x1.76c22844f7f8p-24,  -0x1.eec45981b7512p-26, 0x1.46819c5e8697cp-27,
                -0x1.c2d8daa71360dp-29, 0x1.36752dcd1c231p-30, -0x1.2c2c7791b8742p-32, 0x1.43794a03d63acp-34,
                -0x1.38bf860bb921ap-34, 0x1.da9516274713bp-36},
};

/// digamma(x) = log(x) - 1 / (2 x) + p(1 / x^2) / x^2, for x >= 3.
/// Relative error: 2^-56.9.
inline constexpr Polynomial digamma_tail{
    .float32 = {},
    .float64 = {-0x1.55555555551c5p-4, 0x1.1111110d34078p-7, -0x1.04103b288994ap-8, 0x1.110ed426a4c9cp-8,
                -0x1.effab2f9b85ffp-8, 0x1.54dae91dff5a1p-6, -0x1.36ee79d7f4b05p-4, 0x1.3897fa3fc8289p-2,
                -0x1.1536edcf6c514p+0, 0x1.5710d667a498fp+1, -0x1.9fdd942878bf5p+1},
};

/// i0(x) = (1 + x^2 p(x^2)), for |x| <= 8.
/// Relative error: 2^-26.6 and 2^-59.5.
inline constexpr Polynomial i0_near{
    .float32 = {0x1.000002p-2, 0x1.ffffb2p-7, 0x1.c71ffp-12, 0x1.c6f90cp-18, 0x1.24014cp-24, 0x1.fcf6c4p-32,
                0x1.715592p-39, 0x1.a9e2dcp-48, 0x1.05e592p-54},
    .float64 = {0x1p-2, 0x1.ffffffffffffcp-7, 0x1.c71c71c71c7b9p-12, 0x1.c71c71c71b4afp-18, 0x1.23456789be2cbp-24,
                0x1.02e85c0734d68p-31, 0x1.522a4419a088fp-39, 0x1.522a418f562e6p-47, 0x1.0b31501107009p-55,
                0x1.55ff80ed01e34p-64, 0x1.69e4371f33436p-73, 0x1.40b261b6e25cep-82, 0x1.f236ec714ae2ep-92,
                0x1.119f0a93a111dp-101, 0x1.1b75097d8cf13p-110},
};

/// i0(x) = e^x p(1 / x - 1/16) / sqrt(x), for x >= 8.
/// Relative error: 2^-25.0 and 2^-53.8.
inline constexpr Polynomial i0_far{
    .float32 = {0x1.9bd428p-2, 0x1.b879c2p-5, 0x1.1da76ap-5, 0x1.73ff96p-5, 0x1.ac414ep-4, 0x1.9b4c9ep-2},
    .float64 = {0x1.9bd428ad249a5p-2,   0x1.b87969bb93b6dp-5,  0x1.1daa72b5c408fp-5,   0x1.75e5ee72206a9p-5,
                0x1.8e513cbb3fd6cp-4,   0x1.3f49a6088108ep-2,  0x1.7d0cae3272bc1p+0,   0x1.51cf209f8de1bp+3,
                0x1.728a4efc26c73p+6,   0x1.03815e1e41b2dp+9,  -0x1.d7334ddd3c0d5p+12, -0x1.cc6e70637ed51p+17,
                -0x1.58faeb0d39e2ap+20, 0x1.02b9b7bb1f714p+25, 0x1.c0dea54c0d70ap+28,  -0x1.dc78c088e5986p+31,
                -0x1.3870e52cad90cp+36, 0x1.95b784f711949p+38, 0x1.2b5fb56377afap+43,  -0x1.291d069c12412p+45,
                -0x1.68e4a863ebceep+49, 0x1.3471cb43c35a6p+51, 0x1.970af78f778b6p+54,  -0x1.3de518b96b279p+56},
};

/// j0(x) = p(x^2 - 32), for |x| <= 8.
/// Relative error: 2^-27.2 and 2^-55.8.
inline constexpr Polynomial j0_near{
    .float32 = {0x1.776fc6p-5, 0x1.dc507p-6, -0x1.4c042ap-11, -0x1.9dbdb4p-16, 0x1.09d33ap-20, -0x1.03d364p-26,
                0x1.2afc7ap-33, -0x1.d25ba6p-41, 0x1.09e588p-48, -0x1.d960a4p-57, 0x1.47aedep-65},
    .float64 = {0x1.776fc5f84e27ep-5, 0x1.dc5071f1209f4p-6, -0x1.4c042a76a3d8bp-11, -0x1.9dbdd0f268eeap-16,
                0x1.09d33c827342fp-20, -0x1.03d2da095b478p-26, 0x1.2afc33916fed7p-33, -0x1.d27f3cd0c6b05p-41,
                0x1.09f34489d9325p-48, -0x1.d11773b10ca95p-57, 0x1.42bc916af84edp-65, -0x1.6cc527f2d1737p-74,
                0x1.56a633b391e4fp-83, -0x1.0ff7504e5f9f5p-92, 0x1.7394153cacf17p-102, -0x1.b60f619317358p-112},
};

/// P in Hankel's form of j0(x) is p(1 / x^2), for x >= 8.
/// Relative error: 2^-28.9 and 2^-55.5.
inline constexpr Polynomial j0_cosine{
    .float32 = {0x1p+0, -0x1.1ffd32p-4, 0x1.c6e5f8p-4, -0x1.c0fb16p-2},
    .float64 = {0x1p+0, -0x1.1ffffffffbd86p-4, 0x1.cb5fffbff3afbp-4, -0x1.251ebc86cc4d5p-1, 0x1.84ae258a7c24fp+2,
                -0x1.b6896d416e23bp+6, 0x1.6ea3b59d47437p+11, -0x1.81abb76407bfp+16, 0x1.9d58f4264a308p+21,
                -0x1.6cd87f1cccadfp+26, 0x1.add578f12933cp+30, -0x1.e37251c6c80d2p+33},
};

/// Q is p(1 / x^2) / x.
/// Relative error: 2^-30.0 and 2^-55.7.
inline constexpr Polynomial j0_sine{
    .float32 = {-0x1.fffffep-4, 0x1.2bf1c2p-4, -0x1.c7de5p-3, 0x1.3474c8p+0},
    .float64 = {-0x1.ffffffffffff6p-4, 0x1.2bffffffcf6f7p-4, -0x1.d11dfec676a45p-3, 0x1.ba4b91ae46341p+0,
                -0x1.85f54243df236p+4, 0x1.11faebcbc7df4p+9, -0x1.0ed896c1043fbp+14, 0x1.3f844a07fcb41p+19,
                -0x1.6eaf244927916p+24, 0x1.502a8abe9f123p+29, -0x1.9473fc4534834p+33, 0x1.cc6b209ae7ec9p+36},
};

/// i1(x) = (1 + x^2 p(x^2)) x / 2, for |x| <= 8.
/// Relative error: 2^-28.3 and 2^-61.3.
inline constexpr Polynomial i1_near{
    .float32 = {0x1p-3, 0x1.55554ap-8, 0x1.c71dbap-14, 0x1.6c0916p-20, 0x1.84ede8p-27, 0x1.2484d6p-34, 0x1.697ea6p-42,
                0x1.a12cb8p-51, 0x1.8f8ffcp-58},
    .float64 = {0x1p-3, 0x1.5555555555554p-8, 0x1.c71c71c71c773p-14, 0x1.6c16c16c1634ep-20, 0x1.845c8a0cf498ap-27,
                0x1.27e4fb7679e36p-34, 0x1.522a440f20bdcp-42, 0x1.2c9757490740fp-50, 0x1.ab820eb81ed5ep-59,
                0x1.f1743bd673401p-68, 0x1.e27fdbc4ffd5cp-77, 0x1.8adacd3baa0afp-86, 0x1.1c07d3675d419p-95,
                0x1.274d6be006eaep-105, 0x1.1778ef72b7cefp-114},
};

/// i1(x) = e^x p(1 / x - 1/16) / sqrt(x), for x >= 8.
/// Relative error: 2^-26.6 and 2^-55.0.
inline constexpr Polynomial i1_far{
    .float32 = {0x1.8ebe78p-2, -0x1.3f797p-3, -0x1.cba1fcp-5, -0x1.f71b56p-5, -0x1.0d87acp-3, -0x1.cce132p-2},
    .float64 = {0x1.8ebe783a8403p-2,   -0x1.3f796198ee622p-3,  -0x1.cbc54df1e27fap-5,  -0x1.f89c2306f99cep-5,
                -0x1.ec8e117fbe99cp-4, -0x1.76137c95bc95fp-2,  -0x1.ad8bd46adfd8ap+0,  -0x1.727b26ddf1884p+3,
                -0x1.91cf61320af81p+6, -0x1.21765013d3baap+9,  0x1.d4d4bb61bcbfcp+12,  0x1.e1bf8b11955c9p+17,
                0x1.83be74f5f238cp+20, -0x1.055f1a1dae245p+25, -0x1.e5fa7ae99d1e5p+28, 0x1.ce8294418b7dcp+31,
                0x1.519efa165b23p+36,  -0x1.78aa11946bee5p+38, -0x1.45ec9f5765b34p+43, 0x1.08a6aedaa9721p+45,
                0x1.8d22a9511ba1cp+49, -0x1.09a1aff74ac42p+51, -0x1.c5037dc202eb6p+54, 0x1.0a7315ed31141p+56},
};

/// j1(x) = p(x^2 - 32) x / 2, for |x| <= 8.
/// Relative error: 2^-30.0 and 2^-57.2.
inline constexpr Polynomial j1_near{
    .float32 = {-0x1.dc5072p-4, 0x1.4c042ap-8, 0x1.364e5ep-12, -0x1.09d33ap-16, 0x1.44c786p-22, -0x1.c07ab4p-29,
                0x1.98312cp-36, -0x1.09e608p-43, 0x1.05591ap-51, -0x1.99712p-60, 0x1.098da2p-68},
    .float64 = {-0x1.dc5071f1209f4p-4, 0x1.4c042a76a3d9ap-8, 0x1.364e5cb5ceb2cp-12, -0x1.09d33c82734c8p-16,
                0x1.44c7908bb21d3p-22, -0x1.c07a4d5a2458dp-29, 0x1.982f5536ac60bp-36, -0x1.09f3448b004cbp-43,
                0x1.059d311421e23p-51, -0x1.936bb43df10d5p-60, 0x1.f58f161bdc47cp-69, -0x1.00fdbbb64146p-77,
                0x1.b9f280862ffd5p-87, -0x1.4394dd6f0c7b5p-96, 0x1.9a50d58e3f0d1p-106, -0x1.c4873dd0fd8c9p-116},
};

/// P in Hankel's form of j1(x) is p(1 / x^2), for x >= 8.
/// Relative error: 2^-28.7 and 2^-55.5.
inline constexpr Polynomial j1_cosine{
    .float32 = {0x1p+0, 0x1.dffcc8p-4, -0x1.24bfdcp-3, 0x1.0c124ap-1},
    .float64 = {0x1p+0, 0x1.dffffffffb975p-4, -0x1.274fffde06bfdp-3, 0x1.5a6a29e4e4676p-1, -0x1.b88231aa7e10ap+2,
                0x1.e4c4b95daae01p+6, -0x1.8ee379071ce84p+11, 0x1.9f819e15736cp+16, -0x1.badda1449cb98p+21,
                0x1.85b82db427083p+26, -0x1.ca5ad68fc1119p+30, 0x1.017f5c7b7ca38p+34},
};

/// Q is p(1 / x^2) / x.
/// Relative error: 2^-29.9 and 2^-55.4.
inline constexpr Polynomial j1_sine{
    .float32 = {0x1.8p-2, -0x1.a3f486p-4, 0x1.179ab2p-2, -0x1.6d1ba8p+0},
    .float64 = {0x1.7fffffffffffdp-2, -0x1.a3ffffffca92fp-4, 0x1.1c3cff56b47a5p-2, -0x1.fe574279d445cp+0,
                0x1.b3d79a02683cap+4, -0x1.2c20ef591a837p+9, 0x1.24cddad0380bbp+14, -0x1.568e1b391d81ap+19,
                0x1.872a206525f0cp+24, -0x1.6586cc805de7bp+29, 0x1.ad5151a677de9p+33, -0x1.e8118a665873dp+36},
};

/// log(2), with a first part whose product with any exponent is exact.
inline constexpr PerWidth<std::array<double, 2>> ln2_parts{
    .float32 = {0x1.62e4p-1, 0x1.7f7d1cp-20},
    .float64 = {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45},
};

/// pi / 2, as a sum of positive floats.
inline constexpr PerWidth<std::array<double, 3>> half_pi_parts{
    .float32 = {0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48},
    .float64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107},
};

/// The same in float64, with three parts whose products with a 20-bit integer are exact.
inline constexpr std::array half_pi_short_parts{0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                                0x1.b839a252049c1p-104};

/// 2 / 3, as a sum of two float64.
inline constexpr std::array two_thirds_parts{0x1.5555555555555p-1, 0x1.5555555555555p-55};

/// 1 / log(10), as a sum of two float64.
inline constexpr std::array log10e_parts{0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57};

/// The positive root of digamma, as a sum of two float64.
inline constexpr std::array digamma_root_parts{0x1.762d86356be3fp+0, 0x1.b86a722197829p-54};

/// B(2k) / (2k)! for the Bernoulli numbers B, from k = 1.
inline constexpr std::array euler_maclaurin{0x1.5555555555555p-4,   -0x1.6c16c16c16c17p-10, 0x1.1566abc011567p-15,
                                            -0x1.bbd779334ef0bp-21, 0x1.66a8f2bf70ebep-26,  -0x1.22805d644267fp-31,
                                            0x1.d6db2c4e09162p-37,  -0x1.7da4e1f79955cp-42, 0x1.355871d652e9ep-47};

/// The nodes of a Gauss-Legendre rule from 0 to 1.
inline constexpr std::array legendre_nodes{
    0x1.66a18fbf64a0fp-10, 0x1.d77b63ad0c91bp-8, 0x1.20aae7fac455ap-6, 0x1.0a9fed30405eep-5, 0x1.a8ab25d459a36p-5,
    0x1.347ec0a5e57b4p-4,  0x1.a4e5adf8ed0ebp-4, 0x1.123ed9c52d88dp-3, 0x1.590aec76f00edp-3, 0x1.a62dd72d3a6b8p-3,
    0x1.f8ef3af329ac5p-3,  0x1.2844a541c8387p-2, 0x1.5615518d42105p-2, 0x1.857c20798fdadp-2, 0x1.b607c563a0372p-2,
    0x1.e74437b7733b6p-2,  0x1.0c5de42446625p-1, 0x1.24fc1d4e2fe47p-1, 0x1.3d41efc338129p-1, 0x1.54f557395ef7dp-1,
    0x1.6bddad5f1be3cp-1,  0x1.81c431433594fp-1, 0x1.96748a34b1652p-1, 0x1.a9bd44e243fc5p-1, 0x1.bb70498eb49ddp-1,
    0x1.cb634a40e25e3p-1,  0x1.d97027eb43509p-1, 0x1.e5754da2ba65dp-1, 0x1.ef56012cfbfa1p-1, 0x1.f6faa8c029dd5p-1,
    0x1.fc510938a5e6ep-1,  0x1.ff4caf38204dbp-1};

/// Their weights.
inline constexpr std::array legendre_weights{
    0x1.cbf8bc743cc5cp-9, 0x1.0aa3c248696c9p-7, 0x1.a0060a8531ffap-7, 0x1.18c5800a355d9p-6, 0x1.5ee963a335495p-6,
    0x1.a1c6ae961fbfap-6, 0x1.e0bd76c924981p-6, 0x1.0d9b9a62cac1p-5,  0x1.2854103b35e0cp-5, 0x1.40483e126fd14p-5,
    0x1.553ee25ebebc6p-5, 0x1.6705e18e13ed1p-5, 0x1.7572bdb3f6e51p-5, 0x1.8062fc0f6fef9p-5, 0x1.87bc776f8c6d7p-5,
    0x1.8b6d9eaec77adp-5, 0x1.8b6d9eaec77adp-5, 0x1.87bc776f8c6d7p-5, 0x1.8062fc0f6fef9p-5, 0x1.7572bdb3f6e51p-5,
    0x1.6705e18e13ed1p-5, 0x1.553ee25ebebc6p-5, 0x1.40483e126fd14p-5, 0x1.2854103b35e0cp-5, 0x1.0d9b9a62cac1p-5,
    0x1.e0bd76c924981p-6, 0x1.a1c6ae961fbfap-6, 0x1.5ee963a335495p-6, 0x1.18c5800a355d9p-6, 0x1.a0060a8531ffap-7,
    0x1.0aa3c248696c9p-7, 0x1.cbf8bc743cc5cp-9};

/// The bits of 2 / pi, highest first; the binary point follows the first word.
inline constexpr std::array<std::uint64_t, 20> two_over_pi_words{
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

}  // namespace kroton::codegen::math::coefficients
