"""How each library is asked for a workload's derivative. An entry is a name, and a function that sets it up."""

import types

import jax
import numpy

jax.config.update("jax_enable_x64", True)


def build(workload, np):
    return workload.make(np, numpy.random.default_rng(0))


def udiff_entries(workload, compiled):
    import udiff.numpy

    f, x = build(workload, udiff.numpy)
    ones = numpy.ones_like(x)
    derivative = {
        "jacobian": lambda: udiff.jacobian(f),
        "sparse_jacobian": lambda: udiff.jacobian(f, sparse=True),
        "grad": lambda: udiff.grad(f),
        "sparse_hessian": lambda: udiff.hessian(f, sparse=True),
        "jvp": lambda: lambda x: udiff.jvp(f, (x,), (ones,)),
    }[workload.job]()
    yield "udiff", lambda: udiff.jit(derivative) if compiled else derivative


def modes(workload):
    """The directions of sweep that are not hopeless for a dense peer."""
    f, x = build(workload, numpy)
    if workload.job not in ("jacobian", "grad"):
        return []
    return ["forward"] * (x.size <= 300) + ["reverse"] * (numpy.size(f(x)) <= 300)


def jax_entries(workload, compiled):
    import asdex

    f, x = build(workload, jax.numpy)
    ones = jax.numpy.ones_like(x)

    def ready(g):
        g = jax.jit(g) if compiled else g
        return lambda x: jax.tree.map(numpy.asarray, g(x))

    for mode in modes(workload):
        yield f"jax {mode}", lambda mode=mode: ready((jax.jacfwd if mode == "forward" else jax.jacrev)(f))
    if workload.job == "jvp":
        yield "jax", lambda: ready(lambda x: jax.jvp(f, (x,), (ones,)))
    if workload.job.startswith("sparse"):

        def coloured():
            g = (asdex.jacobian if workload.job == "sparse_jacobian" else asdex.hessian)(f, x)
            return ready(lambda x: g(x).data)

        yield "asdex", coloured


def autograd_entries(workload):
    import autograd.numpy

    f, x = build(workload, autograd.numpy)
    ones = numpy.ones_like(x)
    if "reverse" in modes(workload):
        yield "autograd reverse", lambda: autograd.jacobian(f)
    if "forward" in modes(workload):
        yield (
            "autograd forward",
            lambda: lambda x: numpy.stack([autograd.make_jvp(f)(x)(e)[1] for e in numpy.eye(x.size)], axis=-1),
        )
    if workload.job == "jvp":
        yield "autograd", lambda: lambda x: autograd.make_jvp(f)(x)(ones)


def torch_entries(workload):
    import torch

    def tensor(a):
        if isinstance(a, list):
            return torch.stack([torch.as_tensor(tensor(e), dtype=torch.float64) for e in a])
        return a.tensor if isinstance(a, Box) else torch.from_numpy(a) if isinstance(a, numpy.ndarray) else a

    def boxed(op):
        return lambda *args, **kwargs: Box(op(*map(tensor, args), **kwargs))

    class Box:
        """A tensor that mixes with NumPy constants, which torch.func's own do not."""

        __array_ufunc__ = None

        def __init__(self, tensor):
            self.tensor = tensor

    for name in "add radd sub rsub mul rmul truediv rtruediv matmul rmatmul pow neg getitem".split():
        setattr(Box, f"__{name}__", boxed(getattr(torch.Tensor, f"__{name}__")))
    Box.T = property(lambda self: Box(self.tensor.T))
    Box.reshape = boxed(torch.Tensor.reshape)
    np = types.SimpleNamespace(
        __name__="torch",
        array=boxed(lambda a: a),
        stack=boxed(lambda a: a),
        fft=types.SimpleNamespace(fft2=boxed(torch.fft.fft2)),
        linalg=types.SimpleNamespace(
            solve=boxed(torch.linalg.solve),
            cholesky=boxed(torch.linalg.cholesky),
            slogdet=lambda a: [Box(e) for e in torch.linalg.slogdet(a.tensor)],
        ),
        **{
            name: boxed(getattr(torch, name))
            for name in "abs exp sin cos tanh sqrt log log1p sum cumsum roll diag".split()
        },
    )
    boxed_f, x = build(workload, np)
    ones = torch.ones(x.shape, dtype=torch.float64)

    def f(x):
        return boxed_f(Box(x)).tensor

    for mode in modes(workload):
        sweep = torch.func.jacfwd if mode == "forward" else torch.func.jacrev
        yield f"torch {mode}", lambda sweep=sweep: lambda x: sweep(f)(torch.from_numpy(x)).numpy()
    if workload.job == "jvp":
        yield "torch", lambda: lambda x: [a.numpy() for a in torch.func.jvp(f, (torch.from_numpy(x),), (ones,))]


def casadi_entries(workload):
    import casadi_arrays

    f, x = build(workload, casadi_arrays.np)

    def ordinary():
        function = casadi_arrays.derivative(f, x.shape, workload.job)
        to_arrays = (lambda r: r.sparse()) if "sparse" in workload.job else (lambda r: r.full())
        return lambda x: [to_arrays(result) for result in function.call([x.ravel()])]

    def buffered():
        """It writes only the nonzeros, and always into the same memory."""
        function = casadi_arrays.derivative(f, x.shape, workload.job)
        buffer, evaluate = function.buffer()
        results = [numpy.empty(function.nnz_out(i)) for i in range(function.n_out())]
        for i, result in enumerate(results):
            buffer.set_res(i, memoryview(result))

        def call(x):
            buffer.set_arg(0, memoryview(x))
            evaluate()
            return results

        return call

    yield "casadi", ordinary
    yield "casadi buffer", buffered


def difference_entries(workload):
    """SciPy's default forward differences, given the pattern of a sparse Jacobian."""
    from scipy.optimize._numdiff import approx_derivative, group_columns

    f, x = build(workload, numpy)

    def with_pattern():
        ((_, start),) = udiff_entries(workload, compiled=False)
        pattern = start()(x)
        groups = group_columns(pattern)
        return lambda x: approx_derivative(f, x, "2-point", sparsity=(pattern, groups))

    if workload.job == "sparse_jacobian":
        yield "differences", with_pattern
    elif workload.job in ("jacobian", "grad") and x.size <= 2000:
        yield "differences", lambda: lambda x: approx_derivative(lambda z: f(z.reshape(x.shape)), x.ravel(), "2-point")
