"""Expressions to compare with SciPy, which the docs list as covered. `variables` defines their operands."""

from .variables import lines

EXPRESSIONS = lines("""
    ndimage.gaussian_filter(g, 1.2), ndimage.gaussian_filter1d(s, 2, order=1, mode="nearest"), ndimage.gaussian_laplace(g, 0.6)
    ndimage.gaussian_filter((abs(g) * 40).astype(np.uint8), 0.8), ndimage.gaussian_gradient_magnitude(g, 0.5, mode="wrap")
    ndimage.sobel(g, 0), ndimage.prewitt(g, mode="mirror"), ndimage.laplace(g), ndimage.correlate1d(g, [1, 2, 4, 8], 0, origin=-1)
    ndimage.convolve(g, [[1, 2], [0, -1], [3, 5]], mode="constant", cval=2), ndimage.correlate(g, np.eye(3), origin=(1, -1)), ndimage.convolve1d(s, [1, -2])
    ndimage.uniform_filter(g, 4), ndimage.uniform_filter1d(s, 7, mode="constant"), ndimage.uniform_filter((g * 20).astype(int), 3)
    ndimage.maximum_filter(g, 3), ndimage.minimum_filter1d(s, 6, origin=1), ndimage.maximum_filter1d(g, 5, 0, mode="constant"), ndimage.minimum_filter(g, footprint=np.eye(3))
    ndimage.median_filter(g, 3), ndimage.median_filter(s, 4, origin=1), ndimage.percentile_filter(g, 20, (2, 3)), ndimage.rank_filter(s, 1, 5, mode="nearest")
    ndimage.grey_opening(g, (2, 3)), ndimage.grey_dilation(g, structure=[[1, 2], [0, 3]]), ndimage.grey_erosion(g, structure=np.eye(3)), ndimage.white_tophat(s, 5), ndimage.morphological_gradient(g, 3)
    ndimage.binary_erosion(g > -2), ndimage.binary_dilation(g > 3, iterations=2), ndimage.binary_opening(g > -1, np.ones((2, 2))), ndimage.binary_closing(s > 1, np.ones(4), 2)
    ndimage.binary_fill_holes(g > -1), ndimage.binary_propagation(g > 3, mask=g > 0), ndimage.distance_transform_edt(g > -3, (1, 2))
    ndimage.label(g > 0), ndimage.label(g > 1, np.ones((3, 3))), ndimage.label(s > 0)
    labels, n = ndimage.label(g > 0); index = np.arange(1, n + 1); ndimage.sum_labels(g, labels, index), ndimage.mean(g, labels, index), ndimage.maximum(g, labels, index), np.array(ndimage.center_of_mass(abs(g), labels, index)), ndimage.center_of_mass(abs(g))
    np.array([g[box].sum() for box in ndimage.find_objects(ndimage.label(g > 0)[0])])
    [ndimage.zoom(g, (1.5, 0.7), order=order) for order in (0, 1, 3)], ndimage.zoom(g, 2, order=1, mode="nearest", grid_mode=True)
    [ndimage.shift(s, 3.3, order=3, mode=mode) for mode in ("constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap", "grid-constant")]
    [ndimage.map_coordinates(s, [s * 30], order=1, mode=mode, cval=1) for mode in ("constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap", "grid-constant")]
    ndimage.rotate(g, 20, order=1), ndimage.affine_transform(g, [[1, 0.21], [-0.13, 0.9]], (0.5, 1.01), order=2, mode="mirror"), ndimage.spline_filter1d(s, 5)
    signal.lfilter(*signal.butter(3, 0.2), s), signal.lfilter([1], [2, -1.5], g, 0, np.ones((1, 9))), signal.lfilter([1, -0.97], 1, s)
    signal.lfilter([1, s[0]], [1, np.tanh(s[1])], s), signal.lfilter([1], [1, -0.5], np.where(np.arange(len(s)) == 9, np.nan, s))
    signal.filtfilt(*signal.butter(2, [0.1, 0.4], "band"), s), signal.sosfiltfilt(signal.butter(4, 0.1, output="sos"), s), signal.sosfilt(signal.cheby1(3, 1, 0.3, output="sos"), g, 0)
    signal.convolve(s, [1, 2, 3], "same"), signal.correlate(s, s[:20]), signal.fftconvolve(g, g[:3, :4], "same"), signal.correlation_lags(len(s), 20)
    [signal.correlate(g, g[:2, :3], mode, "direct") for mode in ("full", "same", "valid")]
    [signal.convolve2d(g, g[:2, :3], mode) for mode in ("full", "same", "valid")], signal.correlate2d(g, np.eye(2), "same", "symm"), signal.convolve2d(g, np.eye(3), boundary="wrap")
    signal.medfilt(s, 5), signal.medfilt2d(g), signal.wiener(s, 5), signal.savgol_filter(s, 7, 2), signal.savgol_filter(g, 5, 3, 1, axis=0, mode="mirror")
    signal.detrend(s), signal.detrend(g, 0, "constant"), abs(signal.hilbert(s)), signal.resample(s, 25), signal.resample(g, 12, axis=1)
    signal.resample_poly(s, 2, 3), signal.upfirdn([1, 2, 3, 4], g, 3, 2, 0), signal.decimate(s, 2), signal.decimate(s, 3, ftype="fir")
    signal.welch(s, 100, nperseg=16), signal.periodogram(g), signal.spectrogram(s, nperseg=16), signal.coherence(s, s**2, nperseg=16)
    signal.periodogram(s, window="hann"), abs(signal.stft(s, nperseg=16)[2]), signal.istft(signal.stft(s, nperseg=16)[2])[1]
    signal.find_peaks(np.round(s))[0], signal.find_peaks(s, height=0, distance=4, threshold=0.1)[0], signal.argrelmax(s, order=2), signal.argrelextrema(s, np.less)
    peaks, found = signal.find_peaks(s, prominence=1, width=1); peaks, list(found.values()), signal.peak_prominences(s, peaks, 7), signal.peak_widths(s, peaks, 0.8)
    stats.zscore(g), stats.skew(g), stats.kurtosis(g, 1), stats.iqr(s), stats.median_abs_deviation(g), stats.sem(s), stats.variation(g), stats.moment(s, 3)
    stats.rankdata(np.round(s)), stats.rankdata(g, "min", axis=1).astype(int), stats.entropy(abs(g)), stats.entropy(abs(s), s**2), stats.gmean(abs(s)), stats.hmean(abs(s))
    stats.trim_mean(s, 0.1), np.array(stats.mode(np.round(s))), stats.percentileofscore(s, 0.5), stats.boxcox(abs(s), 0.3), stats.yeojohnson(s, 0.5), stats.sigmaclip(s, 2, 2)
    stats.skew(np.where(g > 3, np.nan, g), nan_policy="omit"), stats.zscore(np.where(s > 2, np.nan, s), nan_policy="omit")
    stats.norm.cdf(s, 1, 2), stats.norm.ppf(u), stats.norm.logpdf(s, s.mean(), s.std()), stats.t.sf(s, 4), stats.chi2.sf(abs(s), 3), stats.poisson.pmf(j, 2.5), stats.lognorm.cdf(abs(s), 0.5), stats.gamma.pdf(abs(s), 2), stats.expon.cdf(s)
    stats.multivariate_normal(np.zeros(9), np.eye(9) + 1).logpdf(g), stats.wasserstein_distance(s, g.ravel())
    tuple(stats.pearsonr(s, s**3)), tuple(stats.spearmanr(s, np.sin(s))), tuple(stats.ttest_ind(s[:20], s[20:], equal_var=False)), tuple(stats.linregress(np.arange(len(s)), s))
    [distance.cdist(g, m[:, [0, 1, 2, 3, 4] * 2][:, 1:], metric) for metric in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation", "canberra", "braycurtis", "seuclidean")]
    distance.cdist(g > 0, g < 1, "hamming"), distance.cdist(g > 0, g < 1, "jaccard"), distance.cdist(m, p, "minkowski", p=3), distance.pdist(g, "mahalanobis"), distance.squareform(distance.pdist(g))
    distance.euclidean(v, w), distance.cosine(v, w), distance.mahalanobis(m[0], m[1], np.eye(5)), distance.jensenshannon(u[0], u[1]), distance.cityblock(v, w)
    spatial.KDTree(np.eye(9)).query(g, 2), spatial.cKDTree(m).query(p), spatial.distance_matrix(m, p)
    turn = Rotation.from_euler("xyz", m[:, :3]); turn.as_matrix(), turn.apply(p[:, :3]), (turn * turn.inv()).as_quat()[:, 3], Rotation.from_quat(m[:, :4]).as_euler("zyx"), Rotation.from_rotvec([1, 2, 0]).apply(m[:, :3]), turn.as_rotvec()
    linalg.solve(q[0], m[0, :3]), linalg.solve(q[0], q[1], assume_a="pos"), linalg.inv(q[0]), linalg.det(q[0]), linalg.pinv(g), linalg.norm(g, 1), linalg.expm(q[0] / 3)
    linalg.cholesky(q[0]), linalg.cho_solve(linalg.cho_factor(q[0]), q[1]), linalg.solve_triangular(q[0], q[1], "T", True), linalg.lu_solve(linalg.lu_factor(g[:3, :3]), m[0, :3])
    linalg.lstsq(g[:, :3], g[:, 4]), linalg.svdvals(g), linalg.svd(g, compute_uv=False), linalg.qr(g[:, :3], mode="economic"), linalg.eigvalsh(q[0]), linalg.eigh(q[0], q[1])[0]
    linalg.toeplitz(v, w[:2]), linalg.solve_toeplitz(s[:4], s[4:8]), linalg.solve_banded((2, 1), g.T[:4], g[:, 5:7]), linalg.block_diag(q[0], m)
    spline = interpolate.CubicSpline([0, 1, 2, 4], [0, 1, -1, 2]); spline(s), spline(g, 1), spline(s, extrapolate=False), interpolate.PchipInterpolator([0, 1, 3], [[0, 1], [2, 2], [3, 0]])(s)
    t = np.arange(len(s)); interpolate.CubicSpline(t, s)(abs(g) * 4), interpolate.PchipInterpolator(t, s)(abs(g)), interpolate.Akima1DInterpolator(t, s)(abs(g))
    t = np.cumsum(abs(s)); [interpolate.interp1d(t, s, kind, fill_value="extrapolate")(g * 9) for kind in ("linear", "nearest", "previous", "quadratic", "cubic")], interpolate.interp1d([-1, 0, 2], [1, 3, 2], bounds_error=False)(s)
    t = np.arange(8.0); interpolate.splev(s, interpolate.splrep(t, np.sin(t))), interpolate.UnivariateSpline(t, t**2)(s), interpolate.make_interp_spline(t, np.cos(t))(s, 2)
    interpolate.RegularGridInterpolator((np.arange(3.0), np.arange(9.0)), g[:3], bounds_error=False)(abs(m[:, :2])), interpolate.interpn([np.arange(3.0)] * 3, q[:3], u[:, :3])
    integrate.trapezoid(g, dx=0.5), integrate.cumulative_trapezoid(s, np.cumsum(abs(s)), initial=0), integrate.simpson(s), integrate.simpson(g, x=np.arange(9.0) ** 2), integrate.cumulative_simpson(s)
    special.chdtr(3, abs(m)), special.chdtrc(3, abs(m)), special.fdtr(3, 4, abs(m)), special.fdtrc(3, 4, abs(m)), special.pdtr(j, 2.0), special.pdtrc(j, 2.0), special.betaincc(2, 3, u), special.stdtr(5, m), fftpack.dct(g, norm="ortho"), fft.next_fast_len(len(s) + 1)
""")
