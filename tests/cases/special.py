"""A case for each ufunc of scipy.special, with every argument that has a derivative moving."""

import numpy
from scipy import special
from scipy.special import _ufuncs

from tests.cases.point import cplx
from tests.harness import needs_numbers

DEGREES = numpy.array([[0], [1], [4]])


def calls(names, arguments):
    """`arguments(u, v, w)` gets three short rows of the point."""

    def case(name):
        return lambda np, x: getattr(_ufuncs, name)(*arguments(*x[:, :2]))

    return {name: case(name) for name in names.split()}


def complex_calls(names, *parameters):
    def case(name):
        return lambda np, x: getattr(_ufuncs, name)(*parameters, cplx(x)[0, :2] * [1, -1.5])

    return {f"{name} complex": case(name) for name in names.split()}


CASES = {
    **calls(
        """cbrt exp2 exp10 expm1 log1p exprel cosm1 sindg cosdg tandg _sinpi _cospi expit log_expit wrightomega expi
        sici shichi erf erfc erfi erfcx wofz dawsn erfinv ndtr log_ndtr fresnel gamma
        gammaln rgamma psi _riemann_zeta zetac j0 j1 i0 i1 i0e i1e airy itstruve0 ber bei berp beip
        ellipk ellipe""",
        lambda u, v, w: [(u + 0.05) * [0.9, -0.9]],
    ),
    **calls(
        """logit entr exp1 spence erfcinv ndtri loggamma y0 y1 k0 k1 k0e k1e itj0y0 iti0k0 itmodstruve0 ker kei
        kerp keip kelvin ellipkm1""",
        lambda u, v, w: [u],
    ),
    **calls("cotdg", lambda u, v, w: [90 * u]),
    **calls("ndtri_exp", lambda u, v, w: [-u]),
    **calls(
        """powm1 xlogy xlog1py rel_entr kl_div huber pseudo_huber boxcox boxcox1p inv_boxcox inv_boxcox1p owens_t
        beta betaln poch binom gammainc gammaincc gammaincinv gammainccinv chdtr chdtrc chdtri chdtriv elliprc agm""",
        lambda u, v, w: [u, v],
    ),
    **calls("ellipkinc ellipeinc ellipj", lambda u, v, w: [u * [1, -9], v]),
    **calls("_zeta stdtrit", lambda u, v, w: [u + 2, v]),
    **calls("stdtr", lambda u, v, w: [u + 2, v * [1, -3]]),
    **calls(
        """radian voigt_profile gdtr gdtrc gdtria gdtrib gdtrix betainc betaincc betaincinv betainccinv btdtria
        btdtrib fdtr fdtrc elliprf elliprd elliprg""",
        lambda u, v, w: [u, v, w],
    ),
    **calls("nrdtrimn", lambda u, v, w: [u, v, w]),
    **calls("nrdtrisd", lambda u, v, w: [u, 0.7 + v / 4, w + 1]),
    **calls("chndtr chndtrix", lambda u, v, w: [u, 2.5, v]),
    **calls("lpmv", lambda u, v, w: [[[0], [2], [-1], [3]], 3, u - 0.5]),
    **calls("fdtri", lambda u, v, w: [u + 2, v + 3, w]),
    **calls("elliprj", lambda u, v, w: [u[0], v[0], w[0], u[1]]),
    **calls("bdtr bdtrc", lambda u, v, w: [DEGREES, 4, u]),
    **calls("bdtri nbdtr nbdtrc nbdtri", lambda u, v, w: [DEGREES, 6, u]),
    **calls(
        """pdtr pdtrc pdtri expn yn kn eval_hermite eval_hermitenorm _spherical_jn _spherical_yn _spherical_in
        _spherical_kn _spherical_jn_d _spherical_yn_d _spherical_in_d _spherical_kn_d""",
        lambda u, v, w: [DEGREES, u / 2 + 0.5],
    ),
    **calls(
        "jv yv iv kv jve yve ive kve hankel1 hankel2 hankel1e hankel2e struve modstruve pbdv pbvv pbwa",
        lambda u, v, w: [[[0], [1.5], [-0.3]], u + 0.5],
    ),
    **calls(
        """eval_legendre eval_sh_legendre eval_chebyt eval_chebyc eval_sh_chebyt eval_chebyu eval_chebys
        eval_sh_chebyu eval_laguerre""",
        lambda u, v, w: [numpy.arange(-3, 5)[:, None], u],
    ),
    **calls(
        "eval_gegenbauer eval_genlaguerre hyp1f1 hyperu wright_bessel log_wright_bessel",
        lambda u, v, w: [DEGREES, 1.5, u + 0.5],
    ),
    **calls("eval_jacobi eval_sh_jacobi hyp2f1", lambda u, v, w: [DEGREES, 1.5, 1.25, u - 0.5]),
    **calls("hyp0f1", lambda u, v, w: [1.5, u]),
    **complex_calls(
        """expm1 log1p wrightomega exp1 expi sici shichi spence erf erfc erfi erfcx wofz dawsn ndtr log_ndtr fresnel
        gamma loggamma rgamma psi _riemann_zeta airy"""
    ),
    **complex_calls("jv yv iv kv jve yve ive kve hankel1 hankel2 hankel1e hankel2e hyp0f1 xlogy xlog1py elliprc", 1.5),
    **complex_calls("hyp1f1 elliprf elliprd elliprg", 0.5, 1.5),
    "fractional degrees": lambda np, x: [
        f([[0.4], [2.6], [-1.3]], x[0])
        for f in (special.eval_legendre, special.eval_chebyt, special.eval_chebyu, special.eval_laguerre)
    ],
    "far arguments": lambda np, x: [
        *(100 * f(x[0] * [40, -40, 90, -90]) for f in (special.i0e, special.i1e, special.dawsn)),
        *(100 * f(2.5, 30 + x[0]) for f in (special.ive, special.kve, special.hankel1e, special.hankel2e)),
        special.wofz(7 + cplx(x)[0] * [1, -1, 1j, -1j]),
    ],
    "short steps": lambda np, x: special.betaln(x[0] + 20, x[1]),
    "lambertw": needs_numbers(lambda np, x: [special.lambertw(9 * x[0], k) for k in (0, -1)]),
    "steps": lambda np, x: x * special.round(3 * x) * special.gammasgn(-3 * x),
    "student at 0": lambda np, x: special.stdtr(x[0] + 1, x[1] - x[1, 0]),
}
