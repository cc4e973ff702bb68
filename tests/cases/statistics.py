import numpy

from tests.cases.point import HOLES, INDEX, MASK, C, cplx, cube

METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear
median_unbiased normal_unbiased lower higher midpoint nearest""".split()
LEVELS = [0, 0.3, 0.5, 0.77, 1]

CASES = {
    "average": lambda np, x: [np.average(x, axis=1, weights=x[0]), np.average(x), np.average(C, weights=x)],
    "average returned": lambda np, x: [
        *np.average(cube(x), (2, 1), x[:2, :3], returned=True, keepdims=True),
        *np.average(x, 0, returned=True),
    ],
    "bincount": lambda np, x: np.bincount(INDEX, weights=x[0], minlength=5),
    "corrcoef": lambda np, x: [np.corrcoef(x), np.corrcoef(x[:, 0], x[:, 1:3], rowvar=False), np.corrcoef(x[0])],
    "cov": lambda np, x: [np.cov(x, rowvar=False), np.cov(x[0]), np.cov(C[0], x[1:], bias=True)],
    "cov weights": lambda np, x: np.cov(x[:2], ddof=2, fweights=INDEX + 1, aweights=x[2]),
    "cov complex": lambda np, x: [np.cov(cplx(x), aweights=x[0]), np.corrcoef(cplx(x))],
    "cumulative_prod": lambda np, x: np.cumulative_prod(x, axis=0, include_initial=True),
    "cumulative_sum": lambda np, x: np.cumulative_sum(x[0], include_initial=True),
    "histogram": lambda np, x: np.histogram(C, bins=3, weights=x),
    "histogram density": lambda np, x: [
        *np.histogram(x, 3, density=True),
        *np.histogram(x, 2, (x[0, 0] - 1, 0.7), True, x**2),
        *np.histogram(C, 0.6 + np.cumsum(x[0]), density=True, weights=x),
    ],
    "histogram2d": lambda np, x: [
        *np.histogram2d(C[0], C[1], 2, weights=x[0]),
        *np.histogram2d(x[0], x[1], [[0, 0.5, 1], 3], density=True, weights=x[2]),
        *np.histogram2d(x[0], x[1], [0, 0.5, 1], weights=x[2]),
    ],
    "histogram_bin_edges": lambda np, x: [np.histogram_bin_edges(x, bins=3), np.histogram_bin_edges(x, "sturges")],
    "histogramdd": lambda np, x: [
        np.histogramdd(C.T, 2, weights=x[0])[0],
        *np.histogramdd([x[0], x[1]], (2, 3), [None, (0, 1 + x[2, 0])])[1],
        np.histogramdd(x.T, 2, density=True)[0],
    ],
    "median": lambda np, x: [np.median(x, axis=1), np.median(x, 0, keepdims=True), np.median(cube(x), (2, 0))],
    "median overwrite_input": lambda np, x: np.median(x * 2, overwrite_input=True),
    "median of repeats": lambda np, x: np.median(x[:, [0, 0, 0, 1, 1]], axis=1),
    "nancumprod": lambda np, x: np.nancumprod(x + HOLES, axis=1),
    "nancumsum": lambda np, x: np.nancumsum(x + HOLES, axis=1),
    "nanmean": lambda np, x: [np.nanmean(x + HOLES, axis=1), np.nanmean(x + HOLES, where=MASK[0], keepdims=True)],
    "nanmedian": lambda np, x: np.nanmedian(x + HOLES, axis=1),
    "nanpercentile": lambda np, x: np.nanpercentile(x + HOLES, [30, 100 * x[0, 0]]),
    "nanquantile": lambda np, x: np.nanquantile(x + HOLES, LEVELS, axis=1),
    "nanquantile weights": lambda np, x: np.nanquantile(x + HOLES, LEVELS, 1, method="inverted_cdf", weights=C),
    "nanstd": lambda np, x: [np.nanstd(x + HOLES, axis=1), np.nanstd(x + HOLES, 0, mean=x[:1] ** 2, correction=1)],
    "nanvar": lambda np, x: [np.nanvar(x + HOLES, ddof=1), np.nanvar(cplx(x) + HOLES, 1, where=MASK[2])],
    "percentile": lambda np, x: np.percentile(x, 30, axis=1),
    "ptp": lambda np, x: np.ptp(x, axis=1, keepdims=True),
    "quantile methods": lambda np, x: [np.quantile(x, [*LEVELS, x[0, 0]], 1, method=method) for method in METHODS],
    "quantile axes": lambda np, x: np.quantile(cube(x), [[0.2, 0.9]], axis=(2, 0), keepdims=True),
    "quantile weights": lambda np, x: np.quantile(x, LEVELS, 1, method="inverted_cdf", weights=x[0]),
    "quantile level": lambda np, x: np.quantile(C, x[0], axis=0),
    "unique_*": lambda np, x: [
        np.sort(values)
        for values in (np.unique_all(x).values, np.unique_counts(x)[0], np.unique_inverse(x)[0], np.unique_values(x))
    ],
    "unique repeats": lambda np, x: np.unique(x[0, numpy.repeat(INDEX, 3)]),
}
