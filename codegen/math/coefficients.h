#pragma once

// Written by tools/fit_coefficients.py. Polynomials list their lowest power first.

#include <array>
#include <cstdint>

#include "codegen/math/floats.h"

namespace kroton::codegen::math::coefficients {

/// e^r = 1 + r + r^2 p(r), for |r| <= log(2) / 2.
/// Relative error: 2^-26.1 and 2^-55.5.
inline constexpr Polynomial exp_tail{
    .float32 = {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555718p-5, 0x1.1227b8p-7, 0x1.6b7184p-10},
    .float64 = {0x1.0000000000005p-1, 0x1.555555555553ep-3, 0x1.55555555520ebp-5, 0x1.1111111117bfap-7,
                0x1.6c16c17f3c78p-10, 0x1.a01a017c28277p-13, 0x1.a019a66eb9963p-16, 0x1.71de776eafb18p-19,
                0x1.28a2c9d04c936p-22, 0x1.ae87094a8999dp-26},
};

/// For sqrt(1/2) <= 1 + f <= sqrt(2). In float32 log(1 + f) = f + f^2 p(f); in float64 it is 2 s + s^3 p(s^2), with s =
/// f / (2 + f). Relative error: 2^-25.0 and 2^-59.5.
inline constexpr Polynomial log_tail{
    .float32 = {-0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004b2p-2, 0x1.98d2b8p-3, -0x1.535998p-3, 0x1.3182p-3,
                -0x1.2519cp-3, 0x1.66092p-4},
    .float64 = {0x1.5555555555593p-1, 0x1.999999997fa91p-2, 0x1.249249421cbeep-2, 0x1.c71c51e5ab036p-3,
                0x1.74664664c7fcap-3, 0x1.39a0f3dfdf9ap-3, 0x1.2f0d78e864a37p-3},
};

/// The same two forms, for 0 <= f <= 1.
/// Relative error: 2^-27.5 and 2^-59.4.
inline constexpr Polynomial softplus_tail{
    .float32 = {-0x1.ffffd2p-2, 0x1.554ddap-2, -0x1.ff2556p-3, 0x1.93556ap-3, -0x1.3a6746p-3, 0x1.b53caep-4,
                -0x1.d7f0e8p-5, 0x1.4a9412p-6, -0x1.b22f7ep-9},
    .float64 = {0x1.5555555555535p-1, 0x1.99999999a0726p-2, 0x1.249249208e7f2p-2, 0x1.c71c741b1aa4cp-3,
                0x1.745cb43809c42p-3, 0x1.3b1dd633a601p-3, 0x1.106810817231ap-3, 0x1.efd348e1dbc9cp-4,
                0x1.55c849dad19e9p-4, 0x1.5c62460056855p-3},
};

/// log(1 + f) = 2 s + 2/3 s^3 + s^5 p(s^2), on the terms of `log_tail`.
/// Relative error: 2^-73.4.
inline constexpr Polynomial precise_log_tail{
    .float32 = {},
    .float64 = {0x1.9999999999996p-2, 0x1.2492492492f4cp-2, 0x1.c71c71c5974b5p-3, 0x1.745d18290174ep-3,
                0x1.3b1364dc42f98p-3, 0x1.11206d042e275p-3, 0x1.de3dab2f0b097p-4, 0x1.eac4c4f92742bp-4},
};

/// sin(r) = r + r^3 p(r^2), for |r| <= pi / 4.
/// Relative error: 2^-27.7 and 2^-57.5.
inline constexpr Polynomial sin_tail{
    .float32 = {-0x1.555544p-3, 0x1.1106aap-7, -0x1.990d76p-13},
    .float64 = {-0x1.5555555555545p-3, 0x1.111111110f261p-7, -0x1.a01a019b4bc21p-13, 0x1.71de34ca7495ap-19,
                -0x1.ae5ddd984c519p-26, 0x1.5d6b2fcfd460fp-33},
};

/// cos(r) = 1 + r^2 p(r^2), for |r| <= pi / 4.
/// Relative error: 2^-32.6 and 2^-63.3.
inline constexpr Polynomial cos_tail{
    .float32 = {-0x1p-1, 0x1.555548p-5, -0x1.6c0b04p-10, 0x1.99989cp-16},
    .float64 = {-0x1p-1, 0x1.5555555555547p-5, -0x1.6c16c16c147d4p-10, 0x1.a01a019bc7a96p-16, -0x1.27e4f764f6c3p-22,
                0x1.1ee97e0b6669bp-29, -0x1.8f76b740a909bp-37},
};

/// asin(x) = x + x^3 p(x^2), for |x| <= 1/2.
/// Relative error: 2^-27.6 and 2^-55.9.
inline constexpr Polynomial asin_tail{
    .float32 = {0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b74p-5, 0x1.8c4134p-6, 0x1.5959d6p-5},
    .float64 = {0x1.555555555539p-3, 0x1.333333336e80cp-4, 0x1.6db6db427a83fp-5, 0x1.f1c72c38e5defp-6,
                0x1.6e89f4425d886p-6, 0x1.1c6be181c1533p-6, 0x1.c6fdc4a1f9496p-7, 0x1.8ec2e8a691592p-7,
                0x1.abd00c72bd5fep-8, 0x1.3ff43086eb88p-6, -0x1.09d269dbf015p-6, 0x1.056d2b5f07627p-5},
};

/// atan(x) = x + x^3 p(x^2), for |x| <= 1.
/// Relative error: 2^-25.8 and 2^-57.6.
inline constexpr Polynomial atan_tail{
    .float32 = {-0x1.5554dcp-2, 0x1.9978eep-3, -0x1.230ab2p-3, 0x1.b4dffep-4, -0x1.355464p-4, 0x1.61f8bcp-5,
                -0x1.0c262ap-6, 0x1.7ec704p-9},
    .float64 = {-0x1.5555555555526p-2, 0x1.99999999955cp-3,   -0x1.249249237f8afp-3,  0x1.c71c717fdaeecp-4,
                -0x1.745d11af33114p-4, 0x1.3b1366a240ab6p-4,  -0x1.110e5164c9d67p-4,  0x1.e1bba91fc424dp-5,
                -0x1.ae5e7e237ef25p-5, 0x1.82dafc6988c25p-5,  -0x1.59a45b761be31p-5,  0x1.2c2f1184f2604p-5,
                -0x1.e9fc3683a3ff5p-6, 0x1.683f5b360b554p-6,  -0x1.c79480b232daap-7,  0x1.d7bfa359d8c4fp-8,
                -0x1.7a401ed1afc47p-9, 0x1.b403ccae87834p-11, -0x1.3f3df2318b656p-13, 0x1.bbf9a4eece069p-17},
};

/// erf(a) = 1 - e^(a p(a) - a), from 0 to 4 in float32 and to 6 in float64.
/// Relative error: 2^-30.1 and 2^-53.6.
inline constexpr Polynomial erf_exponent{
    .float32 = {-0x1.06eba8p-3, -0x1.45f30ap-1, -0x1.a4f31ap-4, 0x1.3931e2p-6, 0x1.0dea18p-12, -0x1.d93a8ap-10,
                0x1.86bd8p-11, -0x1.638cdap-13, 0x1.6e778ep-16, -0x1.4d0b0cp-20},
    .float64 = {-0x1.06eba8214db66p-3,  -0x1.45f306dc9c988p-1,  -0x1.a4f4e2a1946bp-4,   0x1.3966858880d57p-6,
                0x1.b6b6d491c46fbp-13,  -0x1.bca6c250c268ap-10, 0x1.35682488ecf4fp-11,  -0x1.b372c8b2d67a4p-16,
                -0x1.0da7ea9b8b76ap-14, 0x1.ebfe478d5f532p-16,  -0x1.77822d3f8c25dp-19, -0x1.de33a2ebe8e8ep-19,
                0x1.45f0be67d041cp-19,  -0x1.c9e7cc3697aa7p-21, 0x1.750f7c7e247d1p-23,  -0x1.1ae6208e37e9dp-27,
                -0x1.0cc4bf73b868fp-27, 0x1.b29357baa0172p-29,  -0x1.773f80d7a6b68p-31, 0x1.a4b9aeff7958bp-34,
                -0x1.335ece17f990dp-37, 0x1.0c1a2347f56b7p-41,  -0x1.a9c7a7d415922p-47},
};

/// erfc(a) = e^(-a^2) (1 + u p(u - 1/2)) / (1 + 2 a), with u = a / (a + 4), until it is 0.
/// Relative error: 2^-25.9 and 2^-56.8.
inline constexpr Polynomial erfc_factor{
    .float32 = {0x1.dd2c8ep-2, -0x1.7d8f18p+0, 0x1.8d4e2p+1, -0x1.479442p+2, 0x1.c054eap+2, -0x1.00267ap+3,
                0x1.dee0a6p+2, -0x1.69dadep+2, 0x1.8de5b4p+1, 0x1.c3f322p-1},
    .float64 = {0x1.dd2c8b74febf6p-2,  -0x1.7d8f1c4524743p+0, 0x1.8d4ecb405c61p+1,   -0x1.47938f4c730c4p+2,
                0x1.c0398cb6f1698p+2,  -0x1.00428c8fea16dp+3, 0x1.e1a95643172fdp+2,  -0x1.625ed0982f773p+2,
                0x1.63f2604f79371p+1,  -0x1.a2beded652649p-2, -0x1.77d657a21ddd5p-1, 0x1.4dcda2a27172fp-1,
                -0x1.1ed42c48bf2fdp-4, -0x1.09f1cbfca1084p-2, 0x1.36ad9ad9eaa72p-3,  0x1.2242759c2d1ap-4,
                -0x1.a6936bd85aa31p-4, -0x1.5467e8e0ad678p-7, 0x1.e702a47fc48fp-5,   -0x1.5a4ebfdfff9e2p-9,
                -0x1.f26cbdedbdd75p-6, 0x1.72efa6d2e74cbp-10, 0x1.3ab5096d3c5b3p-7},
};

/// lgamma(2 + t) = t (t + 1) p(t), for |t| <= 1.
/// Relative error: 2^-56.4.
inline constexpr Polynomial lgamma_factor{
    .float32 = {},
    .float64 = {0x1.b0ee6072093cep-2,   -0x1.9ae6509ea109cp-4,  0x1.0e0c9df2935fbp-5,  -0x1.95ce223a9d8e1p-7,
                0x1.4797485392c1p-8,    -0x1.145121f91e959p-9,  0x1.dfebcfa04abf9p-11, -0x1.a96a405865763p-12,
                0x1.7ed73015c2ab6p-13,  -0x1.5c86aadbedf44p-14, 0x1.402f8006a9c53p-15, -0x1.28517c9ece388p-16,
                0x1.13db55b9ad71p-17,   -0x1.021c7301bed2ep-18, 0x1.e649b54ba0338p-20, -0x1.cbcc01f1be9cap-21,
                0x1.a8bab5fad1848p-22,  -0x1.8be80b7b0bd73p-23, 0x1.c177a9e52586ep-24, -0x1.d29c319fe25b3p-25,
                0x1.7a7658e6f2abcp-28,  0x1.4d9cf086eda59p-30,  0x1.1a465eb857b0bp-26, -0x1.5ab4274d1acc6p-27,
                -0x1.2de7afbf7bf24p-28, 0x1.878e252fd4019p-29,  0x1.b4353a3cb61cep-30, -0x1.e12a71ab5958fp-31},
};

/// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + p(1 / x^2) / x, for x >= 3.
/// Relative error: 2^-61.8.
inline constexpr Polynomial stirling_tail{
    .float32 = {},
    .float64 = {0x1.555555555554cp-4, -0x1.6c16c16be7b16p-9, 0x1.a01a00f94539cp-11, -0x1.381336555f3c5p-11,
                0x1.b93de68c2f9e5p-11, -0x1.f4eeb705b417ap-10, 0x1.96c710332554dp-8, -0x1.9a32baa834717p-6,
                0x1.a8d7a200e9e6ap-4, -0x1.710271e327676p-2, 0x1.b3e0f0d1bd2f4p-1, -0x1.f3694c360418p-1},
};

/// digamma(x) = (x - root) (1 + p(x - 2)) / x, for 1 <= x <= 3.
/// Relative error: 2^-54.2.
inline constexpr Polynomial digamma_factor{
    .float32 = {},
    .float64 = {0x1.2427a8ce6d747p-1,   0x1.0e295ab52c7f1p-2,  -0x1.5e1e6eae2386fp-5,  0x1.445531907a0dcp-7,
                -0x1.5c2e742091defp-9,  0x1.93ef4f1cfee5cp-11, -0x1.ea931929e236cp-13, 0x1.32a38f6d6a235p-14,
                -0x1.86b80775b9b1fp-16, 0x1.f859c37a97f8ep-18, -0x1.4875fd36575bp-19,  0x1.aea43a901698bp-21,
                -0x1.1b9de1c344ad6p-22, 0x1.756cd50b43c6bp-24, -0x1.ecf15da977dbbp-26, 0x1.544ffc2b28e34p-27,
                -0x1.cea437e4ce4adp-29, 0x1.bd970501748d8p-31, -0x1.0195799d5e7dfp-32, 0x1.d94ad3ea54537p-33,
                -0x1.59a567dc6b0f6p-34},
};

/// digamma(x) = log(x) - 1 / (2 x) + p(1 / x^2) / x^2, for x >= 3.
/// Relative error: 2^-59.7.
inline constexpr Polynomial digamma_tail{
    .float32 = {},
    .float64 = {-0x1.55555555554b3p-4, 0x1.1111111042258p-7, -0x1.04103f924b6dbp-8, 0x1.111069d9e286ep-8,
                -0x1.f04f253f08502p-8, 0x1.579cf33f0b023p-6, -0x1.4603ad1067a2cp-4, 0x1.6f60e1bec2f6cp-2,
                -0x1.983bb6d7e9562p+0, 0x1.71c2ff28e11f3p+2, -0x1.bfe7f2c673f89p+3, 0x1.04b24120e98e3p+4},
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

/// The bits of 2 / pi, highest first; the binary point follows the first word.
inline constexpr std::array<std::uint64_t, 20> two_over_pi_words{
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

}  // namespace kroton::codegen::math::coefficients
