from tests.cases.point import cplx, cube

CASES = {
    "fft": lambda np, x: [np.fft.fft(x), np.fft.fft(cplx(x), n=5, axis=0, norm="ortho"), np.fft.fft(x, 3)],
    "ifft": lambda np, x: np.fft.ifft(cplx(x)),
    "rfft": lambda np, x: np.fft.rfft(x, norm="forward"),
    "irfft": lambda np, x: [np.fft.irfft(cplx(x)), np.fft.irfft(x, 5, 0)],
    "hfft": lambda np, x: np.fft.hfft(cplx(x)),
    "ihfft": lambda np, x: np.fft.ihfft(x),
    "two axes": lambda np, x: [np.fft.fft2(x), np.fft.ifft2(x, s=(2, 5)), np.fft.rfft2(x), np.fft.irfft2(cplx(x))],
    "fftn": lambda np, x: [np.fft.fftn(cube(x), axes=(0, 1)), np.fft.ifftn(cube(x))],
    "rfftn": lambda np, x: [np.fft.rfftn(cube(x)), np.fft.irfftn(cplx(x), s=(3, 5), axes=(0, 1))],
    "rfftn padded": lambda np, x: [np.fft.rfftn(x, (5, -1), (1, 0), "ortho"), np.fft.rfftn(x[0])],
    "shifts": lambda np, x: [np.fft.fftshift(x), np.fft.ifftshift(x, axes=0)],
    "frequencies": lambda np, x: [np.fft.fftfreq(5, x[0, 0]), np.fft.rfftfreq(4, d=x[0, 1])],
    "sinc": lambda np, x: [np.sinc(x), np.sinc(x - x[0, 0]), np.sinc(cplx(x))],
    "i0": lambda np, x: np.i0(x - 0.5),
    "angle": lambda np, x: [np.angle(cplx(x)), np.angle(cplx(x) - 1, deg=True) / 90, np.angle(x - 0.5) * x],
}
