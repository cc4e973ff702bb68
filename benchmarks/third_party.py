"""How much of other people's unedited code `udiff.adopt` differentiates.

    pip install pvlib colour-science transforms3d lmfit fluids ht pymap3d spatialmath-python ahrs
    python benchmarks/third_party.py [--verbose] [--each N] [name ...]

Each public function of the modules below is called as its docstring's example calls it, or else with
typical values for its parameters' names. The floats among its arguments are moved a little, off
any ties, and the Jacobian in all of them is compared with central differences. A function counts if
it returns floats and two step sizes agree on a derivative that is not zero.
"""

import argparse
import collections
import contextlib
import copy
import doctest
import importlib
import inspect
import io
import logging
import random
import sys
import traceback
import warnings

import numpy
import optree

import udiff

MODULES = {
    "pvlib": """albedo atmosphere bifacial.infinite_sheds bifacial.utils clearsky iam inverter irradiance ivtools.sde
        ivtools.sdm ivtools.utils pvarray pvsystem scaling shading singlediode snow soiling solarposition spa
        spectrum.mismatch temperature tools tracking transformer""",
    "colour": """adaptation algebra.common algebra.coordinates.transformations algebra.interpolation
        algebra.regression appearance biochemistry blindness characterisation.correction colorimetry contrast
        difference geometry models notation.munsell phenomena temperature utilities.array utilities.metrics""",
    "transforms3d": "affines axangles euler quaternions reflections shears taitbryan zooms",
    "lmfit": "lineshapes",
    "fluids": """atmosphere compressible control_valve core drag filters fittings flow_meter friction geometry
        jet_pump mixing numerics open_flow packed_bed packed_tower particle_size_distribution pump safety_valve
        saltation separator two_phase two_phase_voidage""",
    "ht": """air_cooler boiling_flow boiling_nucleic boiling_plate condensation conduction conv_external
        conv_free_enclosed conv_free_immersed conv_internal conv_jacket conv_plate conv_supercritical conv_tube_bank
        conv_two_phase core hx insulation radiation""",
    "pymap3d": "aer ecef enu latitude los lox ned rcurve rsphere spherical utils vincenty",
    "spatialmath": "base.quaternions base.transforms2d base.transforms3d base.transformsNd base.vectors",
    "ahrs": "common.frames common.mathfuncs common.orientation utils.metrics",
}
SKIPPED = ("plot", "print", "anim", "rand", "read", "lookup", "get_", "set_")  # output, files and settings

TYPICAL = {
    0.2: "albedo dx dy dz b gcr",
    0.8: "aoi_modifier efficiency transmittance precipitable_water sigma sigma_r gamma",
    1.4: "airmass airmass_absolute airmass_relative am wind_speed height pitch width",
    25.0: """temp_air temp_cell temperature module_temperature surface_tilt tilt aoi zenith apparent_zenith
        solar_zenith elevation apparent_elevation el elev lat lat0 lat1 latitude geodetic_lat alt h h0 noct""",
    40.0: "lat2 lon lon0 lon1 longitude relative_humidity",
    140.0: "surface_azimuth solar_azimuth azimuth az lon2 dhi altitude dayofyear",
    700.0: "ghi dni poa_global effective_irradiance irradiance srange slantRange rng pdc pdc0 e n u",
    1360.0: "dni_extra",
    95000.0: "pressure",
}
TYPICAL_BY_NAME = {name: value for value, names in TYPICAL.items() for name in names.split()}


def functions(package):
    found = {}
    for name in MODULES[package].split():
        module = importlib.import_module(f"{package}.{name}")
        for attribute, func in vars(module).items():
            is_own = inspect.isfunction(func) and func.__module__.startswith(module.__name__)
            if is_own and attribute[0] != "_" and not any(word in attribute for word in SKIPPED):
                found[f"{func.__module__}.{func.__name__}"] = func
    return found


def documented_arguments(func):
    """The arguments of the first call of `func` in its docstring."""
    calls, source = [], inspect.unwrap(func)
    parameters = inspect.signature(func).parameters.values()

    def record(frame, event, _):
        if event == "call" and frame.f_code is source.__code__ and not calls:
            named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
            calls.append(copy.deepcopy({p.name: frame.f_locals[p.name] for p in named}))

    namespace = {"np": numpy, **source.__globals__}
    sys.setprofile(record)
    try:
        for example in doctest.DocTestParser().get_examples(func.__doc__ or ""):
            if not calls and not any(word in example.source for word in ("plot", "plt")):
                exec(example.source, namespace)
    except Exception:
        pass  # a broken example gives no call
    finally:
        sys.setprofile(None)
    return calls[0] if calls else None


def typical_arguments(func, shape):
    rng = numpy.random.default_rng(0)
    return {
        p.name: TYPICAL_BY_NAME.get(p.name, 0.6) * rng.uniform(0.8, 1.2, shape or None)
        if p.default is p.empty
        else p.default
        for p in inspect.signature(func).parameters.values()
        if p.kind is p.POSITIONAL_OR_KEYWORD
    }


def holds_floats(item):
    return isinstance(item, (float, numpy.ndarray, udiff.DiffArray)) and numpy.result_type(item).kind == "f"


def as_function_of_floats(func, arguments):
    """`func` as a function of a list of floats and arrays that gives one vector, and a point to try it at."""
    leaves, structure = optree.tree_flatten(arguments)
    places = [i for i, leaf in enumerate(leaves) if holds_floats(leaf) and numpy.isfinite(leaf).all()]
    rng = numpy.random.default_rng(0)

    def f(floats):
        given = dict(zip(places, floats, strict=True))
        result = func(**structure.unflatten([copy.copy(given.get(i, leaf)) for i, leaf in enumerate(leaves)]))
        result = vars(result) if hasattr(result, "__dataclass_fields__") else result
        parts = [udiff.numpy.asarray(part) for part in optree.tree_leaves(result) if not isinstance(part, str)]
        return numpy.concatenate([part.ravel() for part in parts if holds_floats(part)])

    def moved(x):
        shift = 1e-3 * numpy.where(x == 0, 1, x) * rng.uniform(0.1, 1, numpy.shape(x))
        return float(x - shift) if isinstance(x, float) else x - shift

    return f, tuple(moved(leaves[i]) for i in places)


def differences(f, point, step):
    """The Jacobian in the logarithms of the inputs, so that all columns have the units of the result."""
    columns = []
    for i, x in enumerate(point):
        for unit in numpy.eye(numpy.size(x)).reshape(-1, *numpy.shape(x)):
            sides = [x * (1 + sign * step * (unit if unit.shape else 1.0)) for sign in (1, -1)]
            ahead, behind = (f((*point[:i], side, *point[i + 1 :])) for side in sides)
            columns.append((ahead - behind) / (2 * step))
    return numpy.stack(columns, -1)


def agreeing(a, b, value, tolerance):
    noise = 1e-8 * abs(value)[:, None] + 1e-9 * abs(b).max(axis=1, keepdims=True) + 1e-13 * abs(value).max()
    return abs(a - b) <= tolerance * abs(b) + noise


def prepared(func):
    """The function, a point, and its value and Jacobian there; None if no call gives a smooth function."""
    shapes = [(3,), (), (4,), (3, 3)]
    for arguments in (documented_arguments(func), *(typical_arguments(func, shape) for shape in shapes)):
        with contextlib.suppress(Exception):
            f, point = as_function_of_floats(func, arguments)
            if 0 < sum(map(numpy.size, point)) <= 60 and (value := f(point)).size <= 500:
                coarse, fine = differences(f, point, 1e-5), differences(f, point, 2e-6)
                if coarse.any() and agreeing(coarse, fine, value, 1e-5).all():
                    return f, point, value, coarse
    return None


def verdict(f, point, value, expected):
    try:
        y, blocks = udiff.value_and_jacobian(f)(point)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "udiff" not in frame.filename]
        where = f"{frames[-1].filename.rpartition('/')[2]}:{frames[-1].lineno} {frames[-1].line}"
        return "raised", f"{type(error).__name__}: {str(error)[:70]} | {where}"
    if numpy.isnan(y).any():
        return "NaN", "in the value"
    if y.shape != value.shape or not numpy.allclose(y, value, rtol=1e-9, atol=1e-12 * abs(value).max()):
        return "wrong", "the value"
    jacobian = numpy.hstack([(block * x).reshape(y.size, -1) for block, x in zip(blocks, point, strict=True)])
    is_right = agreeing(jacobian, expected, value, 1e-4)
    if not is_right.all():  # rounding can swallow a small step whole, as in a Julian date
        with contextlib.suppress(Exception):
            is_right |= (expected == 0) & agreeing(jacobian, differences(f, point, 0.1), value, 1e-2)
    if is_right.all():
        return "right", ""
    return "wrong", f"the Jacobian, by {abs(jacobian - expected).max():.1e} in {abs(expected).max():.1e}"


def survey(package, names, each):
    found = sorted(functions(package).items())
    random.Random(0).shuffle(found)
    cases = {}
    for name, func in found:
        if len(cases) < each and any(part in name for part in names) and (case := prepared(func)):
            cases[name] = case
    with udiff.adopt(*{package, "fluids" if package == "ht" else package}):
        return {name: verdict(*case) for name, case in sorted(cases.items())}


def summary(counts):
    tally = "".join(f"{counts[outcome]:5} {outcome}" for outcome in ("right", "raised", "NaN", "wrong"))
    return f"{tally}{counts['right'] / (counts.total() or 1):8.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(MODULES), help="packages, or functions by their full names")
    parser.add_argument("--each", type=int, default=1000, help="at most this many functions of a package")
    parser.add_argument("--verbose", action="store_true", help="list the functions that raised")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    total = collections.Counter()
    for package in dict.fromkeys(name.partition(".")[0] for name in options.names):
        with contextlib.redirect_stdout(io.StringIO()):
            results = survey(package, options.names, options.each)
        counts = collections.Counter(outcome for outcome, _ in results.values())
        total += counts
        print(f"{package:14}{summary(counts)}")
        for name, (outcome, detail) in results.items():
            if outcome in ("wrong", "NaN") or (outcome == "raised" and options.verbose):
                print(f"    {outcome} {name}: {detail}")
    print(f"{'all':14}{summary(total)}")


if __name__ == "__main__":
    main()
