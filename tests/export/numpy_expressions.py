"""Expressions to compare with NumPy, which the docs list as covered. `variables` defines their operands."""

from .variables import lines

# These run in every type that NumPy accepts for them, and with NaN.
OF_ANY_TYPE = lines("""
    x.sum(), np.sum(x, (0, -1), keepdims=True), x.sum(()), np.sum(m, 1, where=b, initial=2), m.sum(1, np.float64)
    np.prod(m, -1), np.cumsum(x, -2), np.cumsum(m), np.cumprod(m, 1), np.cumprod(c, 0)
    np.cumulative_sum(m, axis=0, include_initial=True), np.cumulative_prod(m, axis=1)
    np.max(x, 1), np.min(x, (0, 2), keepdims=True), np.amax(m), np.amin(m, 1, where=b, initial=1), x.max(())
    np.argmax(x, 1), np.argmin(x), x.argmax(-1, keepdims=True), np.ptp(m, 0)
    np.any(x, 1), np.all(m), np.count_nonzero(x, -1), np.any(m, 0, where=b), np.trace(x, 1, 1, 2)
    np.mean(x, (1, 2)), x.mean(0), np.var(x, -1, ddof=1), np.std(x), m.std(0, keepdims=True)
    np.nansum(x, 1), np.nanprod(m, 1), np.nancumsum(m, 0), np.nancumprod(m, 1)
    np.nanmax(x, 1), np.nanmin(m, 0), np.nanargmax(x, -1), np.nanargmin(x)
    np.nanmean(x, 0), np.nanvar(x, 1), np.nanstd(m, 1, ddof=1), np.mean(m, 1, where=b)
    np.median(x, 1), np.median(m), np.median(x, (0, 2), keepdims=True), np.nanmedian(x, -1)
    np.sort(x), np.sort(m, 0), np.sort(m, None), np.argsort(x, 1, kind="stable"), np.argsort(v, stable=True)[::-1]
    np.sort(np.partition(m, 2)[:, :2]), np.sort(np.take_along_axis(m, np.argpartition(m, -2)[:, -2:], 1))
    np.lexsort((v, j)), np.searchsorted(np.sort(m[0]), p), np.searchsorted(np.sort(v), m, "right")
    np.unique(m), np.unique(m, True, True, True)
    np.sort(np.unique_values(k)), np.unique_counts(k), np.unique_inverse(k), np.unique_all(k)
    np.unique(k[:, :2] % 2, return_inverse=True, return_counts=True, axis=0)
    np.isin(m, [1, -2, 0]), np.isin(m, p, invert=True), np.isin(k, np.arange(0, 80, 2))
    np.union1d(k, j), np.intersect1d(k, j), np.setdiff1d(k, j), np.setxor1d(k, j)
    x.reshape(-1, 10), x.reshape(len(x), -1), np.reshape(x, (5, -1), order="F"), np.ravel(x), x.flatten("F")
    x.T, np.transpose(x, (1, -1, 0)), np.swapaxes(x, 0, -1), np.moveaxis(x, (0, 1), (-1, 0)), np.rollaxis(x, 2), x.mT
    np.matrix_transpose(x), np.linalg.matrix_transpose(x), np.squeeze(c), c.squeeze(-1), np.expand_dims(m, (0, -1))
    np.atleast_1d(v[0]), np.atleast_2d(v), np.atleast_3d(m), np.broadcast_to(c, m.shape), np.broadcast_arrays(c, m[0])
    np.flip(x), np.flip(x, -2), np.fliplr(m), np.flipud(m), np.rot90(x), np.rot90(x, 3, (1, 2))
    np.roll(x, 7), np.roll(x, (1, -2), (0, 2)), np.roll(m, 9, 0), np.roll(m, j[0], 1)
    np.tile(m, (2, 1, 3)), np.tile(c, 2), np.repeat(x, 2, 1), np.repeat(m, [1, 0, 2, 1, 3], 1), np.repeat(m, j, 0)
    np.concatenate([m, k, c], -1), np.concatenate([m, v], None), np.stack([m, p], -1), np.concatenate(x)
    np.vstack([m, p[0]]), np.hstack([m, c]), np.hstack([v, 1]), np.dstack([m, p]), np.column_stack([v, m])
    np.block([[m, c], [c, p]]), np.append(m, p), np.append(m, c, 1), np.resize(m, (7, 9)), np.unstack(m, axis=1)
    np.split(x, 2, 1), np.split(m, [1, -1]), np.array_split(m, 3, 1), np.array_split(m, 2)
    np.hsplit(x, 2), np.vsplit(m, [2]), np.dsplit(x, [3])
    np.delete(m, 1, 1), np.delete(m, -1, 0), np.delete(m, [0, 3], 1), np.delete(v, slice(None, None, 2))
    np.insert(m, 0, 1, 1), np.insert(m, 2, v, 1), np.insert(m, [1, 3], 0, 1), np.insert(v, 1, w)
    np.pad(x, 1), np.pad(m, ((0, 2), (1, 0)), constant_values=1), np.pad(m, (1, 2), constant_values=(1, 0))
    np.pad(m, 2, "edge"), np.pad(m, (2, 7), "reflect"), np.pad(m, 6, "symmetric"), np.pad(m, (7, 1), "wrap")
    np.pad(m, 1, "maximum"), np.pad(m, ((0, 0), (2, 1)), "reflect")
    np.lib.stride_tricks.sliding_window_view(x, 2, 0), np.lib.stride_tricks.sliding_window_view(m, (2, 3))
    np.diagonal(x, 1, 2, 1), np.diag(m), np.diag(v, -1), np.diagflat(c), np.tril(x, -1), np.triu(m, 1), np.tril(v)
    x[1], x[-1, ::-1, None, 1:4], x[..., -2], x[1:, :, ::2], x[::-2], x[:-1, 3:0:-1], x[-9::-1], x[5:2], x[-2::-1, 0]
    x[:, j], x[:, j, k[:, 0]], x[[0, -1], :, [1, 2]], x[0, :, k], x[:, None, j[:, None], [0, 1]], x[..., k[0]]
    m[b], m[b[:, 0]], x[:, :, b[0]], x[b[:, 0], 1:, 2], m[j[0] % 2, k[0, 0] :], m[: j[0]], m.flat[[1, 7]]
    np.take(m, k, 1), np.take(m, o, 1, mode="wrap"), np.take(m, o, mode="clip"), np.take_along_axis(m, k[:, :2], -1)
    np.where(b, m, 1), np.where(m, c, p), np.where(b), np.nonzero(m), np.flatnonzero(m), np.argwhere(x)
    np.select([b, k > 0], [m, p], 1), np.choose(k % 3, [m, p, c]), np.compress(b[0], m, 1), np.extract(b, m)
    a = x.copy(); a[0] = y[1]; a[:, 1:3, ::2] = 1; a[-1, 0, -1] = 0; a[1:, ::-1, 0] = y[:-1, :, 1]; a
    a = m.copy(); a[b] = 1; a[b[:, 0]] = p[0]; a[~b] = p[~b]; a[:, b[1]] = 0; a
    a = x.copy(); a[np.arange(len(x)), j] = m; a[[0, 1], :, [2, -1]] = y[:2, :, 0]; a[1:, 0, [3, 1]] = c[1:]; a
    a = m.copy(); np.put_along_axis(a, k[:, :1], c, 1); np.put(a, [0, 3], v[0]); np.fill_diagonal(a, 1); a
    a = m.copy(); np.putmask(a, b, p); np.place(a, k > 2, [1, 0]); np.copyto(a, c, where=k < -2); a.flat[2] = 1; a
    a = x.copy(); t = a[:, 1:].T; t[0] = y[:, :3, 1].T; a.reshape(-1)[::7] = 1; s = np.flip(a, 1)[1]; s.sort(); a, t
    a = np.zeros((4, 5), m.dtype); np.add.at(a, j, m); np.maximum.at(a, (j, k[:, 0]), np.nan_to_num(v)); a
    a = np.ones_like(m); np.multiply(m, p, out=a, where=b); np.sum(m, 1, out=a[:, 0], dtype=a.dtype); a
    np.add.outer(v, m), np.maximum.accumulate(m, 1), np.minimum.accumulate(m), np.logical_xor.reduce(m, 1)
    np.subtract.reduce(m), np.subtract.accumulate(m, 1), np.add.reduceat(m, [0, 3, 1], 1), np.fmax.reduce(m, 1)
    np.clip(m, 0, 1), np.clip(m, c, p), m.clip(max=1), np.clip(m, 1, None), np.nan_to_num(m), np.nan_to_num(m, nan=1)
    np.isclose(m, p, atol=1), np.allclose(m, m), np.array_equal(m, m, True), np.array_equal(m, v), np.array_equiv(m, c)
    np.diff(x), np.diff(m, 2, 0), np.diff(m, prepend=c), np.diff(v, append=0)
    m @ p.T, x @ m[0], v @ m, np.dot(x, y.mT), np.dot(v, w), np.dot(m, 2), np.inner(m, x), np.vdot(m, p), np.outer(v, m)
    np.tensordot(x, y, ([0, 2], [0, 2])), np.tensordot(m, v, 0), np.kron(m, p[:2, :2]), np.linalg.multi_dot([m, p.T, c])
    np.einsum("nij,nkj->nik", x, y), np.einsum("...j,...j", m, p), np.einsum("ni,nj,nij->n", x[..., 0], m, y)
    np.einsum("nii->ni", x[..., :4]), np.einsum("nij->jn", x), np.einsum(m, [0, 1], p, [2, 1]), np.einsum("i,j", v, m[0])
    np.vecdot(m, p), np.matvec(x, m), np.vecmat(m, x.mT), np.linalg.outer(v, w), np.linalg.matmul(m.T, p)
    np.linalg.vecdot(m, p), np.linalg.tensordot(x, y[0]), np.linalg.trace(x), np.linalg.diagonal(x)
    np.cross(m[:, :3], p[:, 2:]), np.linalg.cross(m[:3], p[:3], axis=0), np.linalg.matrix_power(x[..., :4], 3)
    np.convolve(m[0], v), np.convolve(v, m[0, :4], "same"), np.convolve(m[0], v, "valid")
    np.correlate(v, m[0, :2]), np.correlate(v, m[0], "full"), np.correlate(m[0, :4], v, "same")
    np.array([v, w]), np.array([[v[0], 1], [2, w[1]]]), np.asarray(m, np.float64), np.asanyarray(m), np.copy(m)
    np.ascontiguousarray(m.T), np.asfortranarray(m), np.astype(b, np.int8), np.fromiter(m[0], float), np.array(v, ndmin=3)
    np.zeros_like(m), np.ones_like(m, bool), np.full_like(m, 1), np.empty_like(m)[:0], np.full((len(m), 2), v[0])
    np.meshgrid(v, m[0]), np.meshgrid(v, w, indexing="ij", sparse=True), m[np.ix_(j % 2, k[0])], np.r_[v, 0, w], np.c_[v, m]
    np.fft.fftshift(m), np.fft.ifftshift(m, 1), np.real(m), np.imag(m), np.isreal(m), np.iscomplex(m)
    m.view(np.uint8)[~np.isnan(m).any(1)], k.view(np.uint64), k.view(np.int32)
""")

OF_NUMBERS = lines("""
    np.percentile(x, 30, 1), np.quantile(m, [0, 0.25, 1], 0, keepdims=True), np.percentile(m, [[10], [90]])
    np.nanpercentile(x, [25, 75], -1), np.nanquantile(m, 0.4)
    [np.quantile(x, [0.1, 0.5], 1, method=name) for name in ("lower", "higher", "nearest", "midpoint", "hazen")]
    [np.quantile(m, 0.4, 1, method=name) for name in ("inverted_cdf", "averaged_inverted_cdf", "weibull")]
    np.average(x, 1), np.average(m, 0, j + 1), np.average(m, 1, [1, 2, 3, 2, 1], returned=True)
    np.cov(m, rowvar=False), np.cov(m, p), np.corrcoef(x[..., 0].T + np.arange(len(x)) / 7)
    np.gradient(m), np.gradient(v, 0.5, edge_order=2), np.trapezoid(m, dx=0.5), np.trapezoid(m, p, axis=0), np.ediff1d(m)
    np.polyval([1, -2, 0.5], m), np.polyval(m[0], v), np.poly1d([2, 0, 1])(m), np.vander(v, 3), np.polyder(m[0])
    np.polynomial.polynomial.polyval(m, [1, 2, 3]), np.polynomial.Polynomial([1, 0, 2], [-2, 2])(m)
    np.polynomial.chebyshev.chebval(m, [1, 2, 3, 4]), np.polynomial.legendre.legval(m, [1, 0.5, 2])
    np.polyadd(m[0], p[0, :2]), np.polysub(m[0], p[1]), np.polyint(m[0])
    np.round(m), np.around(m * 7, -1), m.round(1), np.sinc(m), np.i0(m), np.isposinf(m), np.isneginf(m), np.unwrap(m * 3)
    np.interp(m, [-1, 0, 2], [1, -1, 3]), np.interp(m, [-1, 0, 2], p[0, :3], 7, 9), np.interp(m, [0, 1], [1, 2], period=3)
    np.digitize(m, [-1, 0, 2]), np.digitize(m, [2, 0, -1], right=True), np.digitize(m, np.sort(k[0]))
    np.histogram(m, 4, (-2, 2)), np.histogram(m, [-3, 0, 1, 4], density=True), np.histogram(k, 3, (-3, 3), weights=u)
    np.histogram(np.nan_to_num(x), 7), np.histogram_bin_edges(k, 3), np.histogram(k * 0)
    np.histogram2d(v, w, 3, [[-3, 3], [-2, 4]]), np.histogramdd(k[:, :2], (2, 3))
    np.bincount(j), np.bincount(j, v, 6), np.packbits(b, 1), np.unpackbits(k.astype(np.uint8), 0, bitorder="little")
    np.unravel_index(j * 5, (4, 5)), np.unravel_index(j, m.shape, "F"), np.ravel_multi_index((j, j), (4, 6))
    np.linalg.norm(x), np.linalg.norm(m, 1, 1), np.linalg.norm(x, np.inf, (1, 2), True), np.linalg.norm(v, 3)
    np.linalg.vector_norm(x, axis=(0, 2)), np.linalg.matrix_norm(x), np.linalg.norm(m, 0, 0), np.linalg.norm(m, -1)
    np.piecewise(m, [m < 0, m > 1], [np.negative, 3, lambda t: t * t]), np.apply_over_axes(np.sum, x, [0, 2])
    np.apply_along_axis(np.sort, 0, x), np.apply_along_axis(lambda row: row[1] - row.max(), -1, x)
    np.vectorize(lambda s, t: s * 2.0 if s > t else t / 2, otypes=[float])(m, c), np.vectorize(lambda s: s * s)(m)
    z = m.copy(); z.shape = (5, -1); z[0] = 1; z
    np.zeros((len(m), 2)), np.ones(m.shape, int), np.empty(m.size)[:0], np.eye(len(m), 4, 1), np.identity(len(m)), np.tri(len(m))
    np.arange(len(m)), np.arange(m.size, 0, -3), np.arange(1, len(m), 0.5), np.arange(j[0] + 1), np.indices(m.shape)
    np.linspace(0, 1, len(m)), np.linspace(v, w, 4, False, axis=1), np.logspace(0, 1, len(m)), np.mgrid[: len(m), :2]
    np.hanning(len(m)), np.hamming(len(m)), np.blackman(len(m)), np.bartlett(len(m)), np.fft.fftfreq(len(m), 0.1)
    np.fft.rfftfreq(len(m)), np.fromfunction(lambda s, t: s * t, m.shape), np.diag_indices(len(m)), np.triu_indices(len(m), 1)
    np.tril_indices(len(m)), np.triu_indices_from(m), np.tril_indices_from(m), np.diag_indices_from(m @ m.T)
    m / len(m), m * np.sqrt(m.shape[0]), len(m) // 2, m.size % 4, len(m) ** -0.5, np.prod(m.shape), m[len(m) // 2]
    np.shape(m), np.ndim(m), np.size(m, 0), np.isscalar(m), np.iterable(m), np.iscomplexobj(m), np.isrealobj(m)
    m.astype(np.result_type(m, k)), m.astype(np.common_type(m)), np.broadcast_shapes(m.shape, (2, 1, 1)), np.can_cast(m, "f8")
    float(v[0]) * m, int(j[0]) + k, v[0].item() * m, max(v[0], 0) * v, min(len(m), 4), abs(v[0]), round(j[0] / 3), sum(m)
    math.sqrt(len(m)) * m, math.floor(len(m) / 2), math.log(len(m), 2), math.atan2(j[0], 2), math.prod(m.shape)
    z = m + 1j * p; [t.imag for t in (z * z, z / (c + 2j), np.exp(z), z.conj(), z.sum(0), z @ z.T, np.sqrt(z), z[b], z**2)]
    z = m + 1j * p; np.angle(z), abs(z), z.var(1), np.linalg.norm(z, axis=1), np.where(b, z, 0).real
    scipy.special.softmax(x, 1), scipy.special.log_softmax(m), scipy.special.logsumexp(x, -1), scipy.special.logsumexp(m, 0, u)
""")

# These run on floats without NaN, which each algorithm propagates differently.
OF_MATRICES = lines("""
    np.fft.fft(m).real, abs(np.fft.rfft(x, 8, 1, "ortho")), np.fft.ifft(m + 1j * p, axis=0).imag, np.fft.irfft(np.fft.rfft(m) * 2j)
    np.fft.fft2(x).imag, np.fft.ifft2(x).real, np.fft.irfft2(np.fft.rfft2(x), (4, 5)), np.fft.hfft(m), np.fft.ihfft(m).imag
    np.fft.fftn(x).real, np.fft.ifftn(x, norm="forward").imag, np.fft.irfftn(np.fft.rfftn(x)), scipy.fft.rfft(m).real
    np.linalg.inv(q), np.linalg.det(x[..., :4]), np.linalg.slogdet(x[..., 1:]), np.linalg.det(q * 0)
    np.linalg.solve(q[:, ::-1], x[:, :3]), np.linalg.solve(q, m[0, :3]), np.linalg.solve(q[0], x[:, :3])
    np.linalg.cholesky(q), np.linalg.cholesky(q, upper=True), np.linalg.matrix_power(q, -2)
    np.linalg.svdvals(x), np.linalg.svd(m, compute_uv=False), np.linalg.eigvalsh(x[..., :4]), np.linalg.norm(x, 2, (1, 2))
    np.linalg.pinv(x), np.linalg.pinv(m[:, :2]), np.linalg.lstsq(m[:, :2], v), np.linalg.matrix_rank(x), np.linalg.cond(q)
    np.linalg.qr(x), np.linalg.qr(m), np.linalg.qr(x.mT, "complete"), np.linalg.qr(x.mT).Q, np.linalg.qr(m, "r")
    e, t = np.linalg.eigh(x[..., :4]); e, abs(t), t * np.exp(e)[:, None] @ t.mT, np.linalg.eigh(x[..., 1:], "U").eigenvectors ** 2
    l, s, r = np.linalg.svd(x); s, abs(l), abs(r), l @ r[:, :4], r[:, -1] / r[:, -1, :1]
    l, s, r = np.linalg.svd(m, full_matrices=False); l @ r, r * np.sign(r[:, :1]), np.linalg.svd(x.mT).U ** 2
    l, s, r = np.linalg.svd(x * [0, 1, 0, 1, 0]); l * s[:, None] @ r[:, :4], l @ l.mT, r @ r.mT
    scipy.fft.dctn(x, norm="ortho"), scipy.fft.idctn(x, 3, (3, -1)), scipy.fft.dstn(x, axes=(0, 2)), scipy.fft.idstn(m, 1, axes=1)
    np.polyfit(np.arange(5.0), m.T, 2), np.linalg.inv(q + 1j * x[:, :3, :3]).imag
""")
OF_MATRICES += [
    f"[each for t in range(1, 5) for each in (scipy.fft.{name}(m, t, axis=0, norm={norm!r}), scipy.fft.{name}(m, t, 6))]"
    for name, norm in [("dct", "ortho"), ("idct", "forward"), ("dst", "forward"), ("idst", "ortho")]
]

# These run on floats too.
OF_OTHER_ARRAYS = lines("""
    a = np.ma.masked_invalid(np.log(m)); a.sum(0).filled(0), a.mean(1).filled(-1), a.std(0).filled(0), a.count(1), a.compressed(), (a * 2 + p).filled(0), a.mask, a.data[~a.mask]
    a = np.ma.array(m, mask=b); a.max(0).filled(9), a.argmin(1), a.cumsum(1).filled(0), np.sqrt(a).filled(0), (1 / a.T).filled(0), a[1:, ::2].filled(3), np.mean(a, 0).filled(0)
    a = np.ma.masked_array(m, b); a[0, 0] = 1; a[1] = np.ma.masked; a.filled(0), np.ma.median(a, 0).filled(0), np.ma.average(a, 1, u).filled(0), np.ma.getmaskarray(a), np.ma.log(a).filled(0)
    [a.filled(7) for a in (np.ma.masked_where(b, m), np.ma.masked_less(m, 0), np.ma.masked_less_equal(m, 0), np.ma.masked_greater(m, 1), np.ma.masked_greater_equal(m, 1), np.ma.asarray(m))]
    [a.filled() for a in (np.ma.masked_equal(k, 2), np.ma.masked_not_equal(k, 2), np.ma.masked_values(m.round(), 1), np.ma.masked_inside(m, 1, -1), np.ma.masked_outside(m, -1, 1))]
    t = (k * 10**8 + o).astype("M8[s]"); [t.astype(f"M8[{unit}]").astype(int) for unit in ("Y", "M", "W", "D", "h", "ms")], t > np.datetime64("1971-03-01"), np.is_busday(t.astype("M8[D]"))
    t = np.datetime64("2024-01-31") + (k * 50).astype("m8[h]"); (t - t.astype("M8[M]")).astype(int), np.diff(t) / np.timedelta64(1, "D"), (t.max(0) - t.min()).astype(int), np.sort(t).astype(int)
    t = np.where(b, np.datetime64("NaT", "D"), k.astype("M8[D]")); np.isnat(t), t == t, (t - t[0]) / np.timedelta64(1, "W"), np.argsort(t, kind="stable"), np.array(k, "m8[D]") // np.timedelta64(1, "W")
    a = m.ravel(); np.lib.stride_tricks.as_strided(a, (len(a) // 2 - 3, 4), (2 * a.strides[0], a.itemsize)), np.may_share_memory(a, m), np.shares_memory(a, m + 1), np.lib.stride_tricks.as_strided(m, (len(m), 3, 3), m.strides + m.strides[1:])
    xp = m.__array_namespace__(); xp.sum(xp.astype(m > 0, xp.int32), axis=0), xp.linalg.vector_norm(xp.asarray(m))
""")

_SPECIAL = "erf erfc erfcx expit log_expit gamma gammaln psi ndtr log_ndtr entr exp10 exp2 exprel expm1 cbrt i0 i1 i0e i1e"
SPECIAL = [f"scipy.special.{name}(m)" for name in _SPECIAL.split()]
SPECIAL += [f"scipy.special.{name}(u)" for name in ["logit", "erfinv", "erfcinv", "ndtri", "log1p"]]
_OF_TWO = "beta betaln gammainc gammaincc xlogy xlog1py rel_entr kl_div huber boxcox boxcox1p"
SPECIAL += [f"scipy.special.{name}(u * 9, abs(m) * 3)" for name in _OF_TWO.split()]
SPECIAL += ["scipy.special.betainc(abs(m) * 4, abs(p), u)"]
