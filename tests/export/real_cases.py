"""NumPy functions as people write them, in pipelines for features, pictures, signals and geometry.

``CASES`` maps a name to ``Case(fn, make_inputs)``; every input has ``batch`` as axis 0 (rows,
boxes, time steps or a multiple of it). No function modifies its arguments. Estimators are fitted on
the first ``make_inputs`` call, so that fitting stays out of the trace.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
from numpy.linalg import inv, norm
from scipy import interpolate, ndimage, signal, special, stats
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation


class Case(NamedTuple):
    fn: Callable[..., Any]
    make_inputs: Callable[[int], tuple[np.ndarray, ...]]


CASES: dict[str, Case] = {}


def _inputs(makers, batch):
    return tuple(make(np.random.default_rng([batch, i]), batch) for i, make in enumerate(makers))


def case(*makers):
    def register(fn):
        CASES[fn.__name__] = Case(fn, functools.partial(_inputs, makers))
        return fn

    return register


def fitted_case(*makers):
    """Register the function that a builder returns; the builder runs once, on demand."""

    def register(build):
        built = functools.cache(build)

        def fn(X):
            return built()(X)

        def make_inputs(batch):
            built()
            return _inputs(makers, batch)

        fn.__name__ = build.__name__
        CASES[build.__name__] = Case(fn, make_inputs)
        return build

    return register


def normal(*shape, dtype=np.float64, per=1):
    return lambda rng, n: rng.standard_normal((n * per, *shape)).astype(dtype)


def uniform(low, high, *shape, dtype=np.float64, per=1):
    return lambda rng, n: rng.uniform(low, high, (n * per, *shape)).astype(dtype)


def integers(low, high, *shape, dtype=np.int64, per=1):
    return lambda rng, n: rng.integers(low, high, (n * per, *shape)).astype(dtype)


def gappy(*shape, per=1):
    def make(rng, n):
        x = rng.standard_normal((n * per, *shape))
        holes = rng.random(x.shape) < 0.25
        holes[0] = False
        return np.where(holes, np.nan, x)

    return make


def boxes(per=1):
    def make(rng, n):
        corner = rng.uniform(0, 30, (n * per, 2))
        return np.hstack([corner, corner + rng.uniform(20, 50, (n * per, 2))]).astype(np.float32)

    return make


def words(*choices):
    return lambda rng, n: np.array(choices)[rng.permutation(len(choices) * n)[:n] % len(choices)]


RNG = np.random.default_rng(7)
TRAIN = RNG.standard_normal((60, 5))
TARGET = TRAIN @ RNG.standard_normal(5) + 0.1 * RNG.standard_normal(60)
LABELS = np.digitize(TARGET, np.quantile(TARGET, [0.33, 0.66]))


# Feature engineering


@case(uniform(1, 5000), uniform(0, 24), integers(0, 400))
def transaction_features(amount, hour, account_age):
    feats = []
    feats.append(np.log1p(amount))
    feats.append(np.sin(2 * math.pi * hour / 24))
    feats.append(np.cos(2 * math.pi * hour / 24))
    feats.append((account_age < 30).astype(float))
    feats.append(np.where((hour < 6) | (hour >= 22), 1, 0))
    return np.array(feats).T


@case(normal(per=6))
def lag_matrix(series):
    lags = np.full((len(series), 3), np.nan)
    for k in range(1, 4):
        lags[k:, k - 1] = series[:-k]
    return lags


@case(integers(0, 4, per=5), uniform(0, 1, per=5))
def smoothed_target_encoding(category, y):
    _, inverse, counts = np.unique(category, return_inverse=True, return_counts=True)
    sums = np.bincount(inverse, weights=y)
    return ((sums + 10 * y.mean()) / (counts + 10))[inverse]


@case(normal(per=20))
def population_stability_index(scores):
    edges = np.linspace(-3, 3, 7)
    expected = np.histogram(TARGET, bins=edges)[0] / len(TARGET)
    actual = np.histogram(scores, bins=edges)[0] / len(scores)
    expected, actual = np.clip(expected, 1e-4, None), np.clip(actual, 1e-4, None)
    return np.sum((actual - expected) * np.log(actual / expected))


@case(normal(4))
def pairwise_interactions(X):
    n, d = X.shape
    i, j = np.triu_indices(d, k=1)
    return np.c_[np.ones(n), X, X[:, i] * X[:, j]]


@case(uniform(300, 850), uniform(0, 0.8))
def scorecard_with_vectorize(fico, dti):
    def points(score, ratio):
        if score > 740 and ratio < 0.35:
            return 3
        elif score > 620:
            return 2
        return 1

    return np.vectorize(points)(fico, dti)


@case(integers(0, 2, per=8), uniform(0, 1, per=8))
def roc_auc(y_true, y_score):
    order = np.argsort(y_score)[::-1]
    y = y_true[order]
    tpr = np.r_[0, np.cumsum(y)] / y.sum()
    fpr = np.r_[0, np.cumsum(1 - y)] / (len(y) - y.sum())
    return float(np.trapezoid(tpr, fpr))


# Missing values


@case(gappy(per=6))
def forward_fill(x):
    idx = np.where(~np.isnan(x), np.arange(len(x)), 0)
    np.maximum.accumulate(idx, out=idx)
    return x[idx]


@case(gappy(per=6))
def interpolate_gaps(y):
    y = y.copy()
    bad = np.isnan(y)
    if bad.any():
        y[bad] = np.interp(np.flatnonzero(bad), np.flatnonzero(~bad), y[~bad])
    return y


@case(gappy(4, per=3))
def masked_array_anomaly(X):
    m = np.ma.masked_invalid(X)
    return (m - m.mean(axis=0)).filled(0.0)


@case(normal(per=10))
def sigma_clipped_mean(x):
    data = x[np.isfinite(x)]
    for _ in range(5):
        keep = np.abs(data - np.median(data)) < 2 * data.std()
        if keep.all():
            break
        data = data[keep]
    return data.mean(), data.size


# Detection and images


@case(boxes(4), uniform(0, 1, dtype=np.float32, per=4))
def nms_by_suppression_mask(b, scores):
    b = b[np.argsort(-scores)]
    area = np.prod(b[:, 2:] - b[:, :2], axis=1)
    wh = (np.minimum(b[:, None, 2:], b[:, 2:]) - np.maximum(b[:, None, :2], b[:, :2])).clip(0)
    iou = wh.prod(2) / (area[:, None] + area - wh.prod(2))
    keep = np.ones(len(b), dtype=bool)
    for i in range(len(b)):
        if not keep[i]:
            continue
        keep[i + 1 :] &= iou[i, i + 1 :] < 0.4
    return b[keep]


@case(uniform(0, 1, 9, dtype=np.float32, per=5))
def yolo_filter_and_rescale(pred):
    pred = pred[pred[:, 4] > 0.3]
    if len(pred) == 0:
        return np.zeros((0, 6), dtype=np.float32)
    pred[:, 5:] *= pred[:, 4:5]
    box = np.empty_like(pred[:, :4])
    box[:, :2] = pred[:, :2] - pred[:, 2:4] / 2
    box[:, 2:] = pred[:, :2] + pred[:, 2:4] / 2
    box[:, [0, 2]] = (box[:, [0, 2]] * 640).clip(0, 639)
    box[:, [1, 3]] = (box[:, [1, 3]] * 480).clip(0, 479)
    cls = pred[:, 5:].argmax(1)
    return np.concatenate([box, pred[:, 5:].max(1, keepdims=True), cls[:, None].astype(np.float32)], 1)


@case(lambda rng, n: rng.uniform(0, 255 if n < 5 else 1, (n, 6, 6, 3)).astype(np.float32))
def to_unit_range_and_gamma(img):
    img = np.asarray(img).astype(np.float32)
    if img.max() > 1:
        img /= 255.0
    return np.where(img <= 0.04045, img / 12.92, ((img + 0.055) / 1.055) ** 2.4)


@case(integers(0, 256, 10, dtype=np.uint8, per=3))
def histogram_equalize(img):
    hist, _ = np.histogram(img.flatten(), 256, [0, 256])
    cdf = hist.cumsum()
    lut = ((cdf - cdf.min()) * 255 / (cdf.max() - cdf.min())).astype("uint8")
    return lut[img]


@case(uniform(0, 1, 8, per=3))
def image_centroid_and_gradient(img):
    h, w = img.shape
    xx, yy = np.meshgrid(np.arange(w), np.arange(h))
    gy, gx = np.gradient(img)
    total = img.sum()
    return np.array([(xx * img).sum() / total, (yy * img).sum() / total]), np.hypot(gx, gy)


@case(normal(8, per=3))
def naive_convolution_loops(image):
    kernel = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
    H, W = image.shape
    out = np.zeros((H - 2, W - 2))
    for i in range(H - 2):
        for j in range(W - 2):
            out[i, j] = np.sum(image[i : i + 3, j : j + 3] * kernel)
    return out


# Audio and signals


def mel_filterbank(sr, n_fft, n_mels):
    mels = np.linspace(0, 2595 * np.log10(1 + sr / 2 / 700), n_mels + 2)
    bins = np.floor((n_fft + 1) * 700 * (10 ** (mels / 2595) - 1) / sr).astype(int)
    fbank = np.zeros((n_mels, n_fft // 2 + 1))
    for m in range(1, n_mels + 1):
        for k in range(bins[m - 1], bins[m]):
            fbank[m - 1, k] = (k - bins[m - 1]) / (bins[m] - bins[m - 1])
        for k in range(bins[m], bins[m + 1]):
            fbank[m - 1, k] = (bins[m + 1] - k) / (bins[m + 1] - bins[m])
    return fbank


@case(normal(dtype=np.float32, per=200))
def whisper_style_log_mel(audio):
    audio = np.pad(audio, 32, mode="reflect")
    n_frames = 1 + (len(audio) - 64) // 16
    frames = np.lib.stride_tricks.as_strided(audio, (n_frames, 64), (audio.strides[0] * 16, audio.strides[0]))
    mag = np.abs(np.fft.rfft(frames * signal.get_window("hann", 64))) ** 2
    log_spec = np.log10(np.maximum(mel_filterbank(4000, 64, 8) @ mag.T, 1e-10))
    return (np.maximum(log_spec, log_spec.max() - 8.0) + 4.0) / 4.0


@case(normal(per=100))
def frame_rms_comprehension(y):
    hop, size = 25, 50
    return np.array([np.sqrt(np.mean(y[i : i + size] ** 2)) for i in range(0, len(y) - size + 1, hop)])


@case(normal(per=50))
def pitch_by_autocorrelation(x):
    x = x - np.mean(x)
    corr = np.correlate(x, x, mode="full")[len(x) - 1 :]
    return 8000 / (np.argmax(corr[10:80]) + 10)


@case(normal(per=40))
def butterworth_filtfilt(x):
    b, a = signal.butter(3, 0.2)
    return signal.filtfilt(b, a, x)


@case(normal(128))
def eeg_band_power_welch(x):
    f, psd = signal.welch(x, fs=64, nperseg=32)
    return np.stack(
        [psd[:, (f >= lo) & (f < hi)].mean(axis=1) for lo, hi in [(1, 8), (8, 13), (13, 30)]], axis=1
    )


@case(normal(30))
def savgol_then_snv(spectra):
    smooth = signal.savgol_filter(spectra, 7, 2, axis=1)
    return (smooth - smooth.mean(1, keepdims=True)) / smooth.std(1, keepdims=True)


# Recurrences over time


@case(normal(per=5))
def ewma_over_time(x):
    out = np.zeros(len(x))
    out[0] = x[0]
    for t in range(1, len(x)):
        out[t] = 0.2 * x[t] + 0.8 * out[t - 1]
    return out


@case(normal(1, per=4))
def kalman_constant_velocity(zs):
    F, H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    x, P = np.zeros(2), np.eye(2) * 10
    track = []
    for z in zs:
        x, P = F @ x, F @ P @ F.T + 0.01 * np.eye(2)
        K = P @ H.T @ inv(H @ P @ H.T + 0.5)
        x = x + K @ (z - H @ x)
        P = (np.eye(2) - K @ H) @ P
        track.append(x)
    return np.array(track)


@case(uniform(90, 110, 20))
def wilder_rsi(close):
    delta = np.diff(close, axis=1)
    gain, loss = delta.clip(min=0), -delta.clip(max=0)
    up, down = gain[:, :14].mean(1), loss[:, :14].mean(1)
    for t in range(14, delta.shape[1]):
        up, down = (up * 13 + gain[:, t]) / 14, (down * 13 + loss[:, t]) / 14
    return 100 - 100 / (1 + up / down)


@case(normal(3, per=3))
def viterbi(log_emission):
    log_A = np.log(np.array([[0.8, 0.1, 0.1], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]]))
    T, K = log_emission.shape
    score, back = np.zeros((T, K)), np.zeros((T, K), dtype=int)
    score[0] = log_emission[0]
    for t in range(1, T):
        cand = score[t - 1][:, None] + log_A
        back[t], score[t] = cand.argmax(0), cand.max(0) + log_emission[t]
    path = np.zeros(T, dtype=int)
    path[-1] = score[-1].argmax()
    for t in range(T - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


@case(normal(per=4), normal(per=4), integers(0, 2, per=4))
def generalized_advantage(rewards, values, dones):
    adv, last = np.zeros_like(rewards), 0
    for t in reversed(range(len(rewards) - 1)):
        alive = 1.0 - dones[t]
        delta = rewards[t] + 0.99 * values[t + 1] * alive - values[t]
        adv[t] = last = delta + 0.99 * 0.95 * alive * last
    return adv


@case(uniform(0.2, 0.5), uniform(0.05, 0.15))
def sir_model_rk4(beta, gamma):
    def rhs(y):
        well, ill, _ = y
        return np.array([-beta * well * ill, beta * well * ill - gamma * ill, gamma * ill])

    y = np.stack([np.full_like(beta, 0.99), np.full_like(beta, 0.01), np.zeros_like(beta)])
    for _ in range(20):
        k1 = rhs(y)
        k2 = rhs(y + 0.5 * k1)
        k3 = rhs(y + 0.5 * k2)
        y = y + (k1 + 2 * k2 + 2 * k3 + rhs(y + k3)) / 6
    return y.T


# Iteration to convergence


@case(uniform(90, 110), uniform(0.15, 0.4))
def black_scholes_call(S, sigma, K=100.0, T=0.5, r=0.03):
    d1 = (np.log(S / K) + (r + sigma**2 / 2) * T) / (sigma * math.sqrt(T))
    d2 = d1 - sigma * math.sqrt(T)
    return S * stats.norm.cdf(d1) - K * math.exp(-r * T) * stats.norm.cdf(d2)


@case(normal(2, per=6))
def kmeans_until_stable(X):
    centers = X[:2].copy()
    for _ in range(20):
        labels = np.argmin(norm(X[:, None] - centers, axis=2), axis=1)
        new = np.array([X[labels == k].mean(axis=0) for k in range(2)])
        if np.allclose(new, centers):
            break
        centers = new
    return centers, labels


# Linear algebra and geometry


@case(normal(3, per=4), normal(per=4))
def ols_lstsq(X, y):
    A = np.column_stack([np.ones(len(X)), X])
    beta, *_ = np.linalg.lstsq(A, y, rcond=None)
    return beta, 1 - np.sum((y - A @ beta) ** 2) / np.sum((y - y.mean()) ** 2)


@case(normal(4, per=4))
def zca_whiten(X):
    X = X - X.mean(axis=0)
    w, V = np.linalg.eigh(np.cov(X, rowvar=False))
    return X @ V @ np.diag(1 / np.sqrt(w + 1e-5)) @ V.T


@case(normal(1, per=2), normal(per=2))
def gaussian_process_fit_predict(X, y):
    grid = np.linspace(-2, 2, 5)[:, None]
    L = np.linalg.cholesky(np.exp(-0.5 * (X - X.T) ** 2) + 0.1 * np.eye(len(X)))
    return np.exp(-0.5 * (grid - X.T) ** 2) @ scipy.linalg.cho_solve((L, True), y)


@case(normal(per=5))
def polynomial_detrend(y):
    t = np.arange(len(y))
    return y - np.polyval(np.polyfit(t, y, 2), t)


@case(normal(2, per=2))
def polygon_measures_with_math(pts):
    x, y = pts[:, 0], pts[:, 1]
    area = 0.5 * abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1)))
    heading = math.degrees(math.atan2(y[-1] - y[0], x[-1] - x[0]))
    return np.array([area, math.sqrt(area / math.pi), heading, max(x) - min(x)])


@case(normal(3))
def rotate_points_with_scipy(points):
    return Rotation.from_euler("xyz", [10, 20, 30], degrees=True).apply(points) + np.array([1, 0, 2])


# SciPy


@case(normal(5))
def softmax_entropy_and_sigmoid(logits):
    p = special.softmax(logits, axis=1)
    return (
        -special.xlogy(p, p).sum(1),
        special.expit(logits),
        0.5 * logits * (1 + special.erf(logits / math.sqrt(2))),
    )


@case(integers(0, 20), uniform(0.5, 10))
def poisson_log_likelihood(k, rate):
    return k * np.log(rate) - rate - special.gammaln(k + 1)


@case(normal(per=4))
def rank_gauss(x):
    return stats.norm.ppf((stats.rankdata(x) - 0.5) / len(x))


@case(normal(5))
def knn_regression_cdist(X):
    nearest = np.argsort(cdist(X, TRAIN), axis=1)[:, :3]
    return TARGET[nearest].mean(axis=1)


@case(uniform(0, 1, 8, per=3))
def heatmap_local_maxima(heat):
    return np.argwhere((heat == ndimage.maximum_filter(heat, size=3)) & (heat > 0.5))


SPLINE = interpolate.CubicSpline([0, 1, 2, 4, 8], [0.0, 0.8, 1.1, 1.9, 2.0])


@case(uniform(0, 8))
def spline_calibration(raw):
    return SPLINE(raw)


# Dates and strings


@case(integers(1_600_000_000, 1_700_000_000))
def account_age_from_epoch(seconds):
    opened = seconds.astype("datetime64[s]")
    return (np.datetime64("2024-01-01") - opened).astype("timedelta64[D]").astype(np.float32)


@case(words("red", "green", "blue", "other"))
def one_hot_strings(colour):
    return (colour[:, None] == np.array(["red", "green", "blue"])).astype(np.float32)


@case(normal(3))
def class_names_from_logits(logits):
    return np.array(["cat", "dog", "bird"])[logits.argmax(axis=1)]


# scikit-learn and the array API


@fitted_case(normal(5))
def sklearn_scaler_pca_logistic():
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), PCA(3), LogisticRegression()).fit(TRAIN, LABELS).predict_proba


@fitted_case(normal(5))
def sklearn_mlp_predict():
    from sklearn.neural_network import MLPClassifier

    return MLPClassifier((8,), solver="lbfgs", max_iter=30, random_state=0).fit(TRAIN, LABELS).predict


@fitted_case(normal(5))
def sklearn_random_forest():
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(5, max_depth=3, random_state=0).fit(TRAIN, TARGET).predict


# Classes, state and sampling


@dataclass
class RunningMeanStd:
    mean: np.ndarray
    var: np.ndarray
    count: float

    def update(self, x):
        n, delta = x.shape[0], x.mean(axis=0) - self.mean
        total = self.count + n
        self.mean = self.mean + delta * n / total
        self.var = (self.var * self.count + x.var(axis=0) * n + delta**2 * self.count * n / total) / total
        self.count = total


@case(normal(4))
def running_normalizer(obs):
    rms = RunningMeanStd(np.zeros(4), np.ones(4), 1e-4)
    rms.update(obs)
    return np.clip((obs - rms.mean) / np.sqrt(rms.var + 1e-8), -5, 5)


class Dense:
    def __init__(self, n_in, n_out):
        self.W, self.b = RNG.standard_normal((n_in, n_out)), RNG.standard_normal(n_out)

    def forward(self, x):
        self.input = x  # kept for the backward pass
        return np.tanh(x.dot(self.W) + self.b)


LAYERS = [Dense(5, 8), Dense(8, 2)]


@case(normal(5))
def network_from_scratch(x):
    for layer in LAYERS:
        x = layer.forward(x)
    return x


@case(normal(12, dtype=np.float32))
def top_p_filter(logits):
    order = np.argsort(logits, axis=-1)[:, ::-1]
    ranked = np.take_along_axis(logits, order, axis=-1)
    p = np.exp(ranked - ranked[:, :1])
    drop = np.cumsum(p / p.sum(-1, keepdims=True), axis=-1) > 0.8
    drop[:, 1:] = drop[:, :-1].copy()
    drop[:, 0] = False
    mask = np.zeros_like(drop)
    np.put_along_axis(mask, order, drop, axis=-1)
    return np.where(mask, -1e9, logits)


@case(normal(8))
def random_fourier_features(X):
    rng = np.random.default_rng(42)
    W, b = rng.normal(size=(X.shape[1], 16)), rng.uniform(0, 2 * np.pi, 16)
    return math.sqrt(2 / 16) * np.cos(X @ W + b)
