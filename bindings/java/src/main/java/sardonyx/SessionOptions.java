package sardonyx;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** How a {@link Session} runs. It never changes: each method gives a new one. */
public final class SessionOptions {
    final int threads;
    /** Is 0 if there is no limit. */
    final long timeoutNanos;

    /** All cores, and no time limit. */
    public SessionOptions() {
        this(0, 0);
    }

    private SessionOptions(int threads, long timeoutNanos) {
        this.threads = threads;
        this.timeoutNanos = timeoutNanos;
    }

    /**
     * Limits the threads of each run. Results do not depend on it.
     *
     * @param count the most threads, the caller's included, or 0 for all that the process may use
     * @return the new options
     */
    public SessionOptions threads(int count) {
        if (count < 0) {
            throw SardonyxException.input("the number of threads is " + count, "give 0 to use all cores");
        }
        return new SessionOptions(count, timeoutNanos);
    }

    /**
     * Limits the time of each run. One that takes longer fails with {@link SardonyxException.Kind#INTERRUPTED}, and
     * the session stays usable.
     *
     * @param limit a positive time, counted from the start of a run
     * @return the new options
     */
    public SessionOptions timeout(Duration limit) {
        if (limit.isNegative() || limit.isZero()) {
            throw SardonyxException.input("the timeout must be positive, but is " + limit);
        }
        return new SessionOptions(threads, TimeUnit.NANOSECONDS.convert(limit));
    }
}
