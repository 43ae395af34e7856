package sardonyx;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * Owns a native object. The safety of the native code rests on this class: the address is freed once, and never while
 * a call uses it.
 */
final class Handle {
    private static final Cleaner CLEANER = Cleaner.create();

    private final String noun;
    private final Counted counted;
    private final Cleaner.Cleanable cleanable;
    private volatile boolean closed;

    Handle(String noun, long address, LongConsumer free) {
        this.noun = noun;
        counted = new Counted(address, free);
        cleanable = CLEANER.register(this, counted::release);
    }

    /** Makes a call with the address, which stays valid until the call returns. */
    <T> T use(LongFunction<T> call) {
        if (closed || !counted.retain()) {
            throw new IllegalStateException("the " + noun + " is closed");
        }
        try {
            return call.apply(counted.address);
        } finally {
            counted.release();
            Reference.reachabilityFence(this);
        }
    }

    /** Refuses further calls, and frees the object as soon as those under way have returned. */
    void close() {
        closed = true;
        cleanable.clean();
    }

    /** An address with a reference count: one for the open handle, and one for each call under way. */
    private static final class Counted {
        private final long address;
        private final LongConsumer free;
        private final AtomicInteger count = new AtomicInteger(1);

        Counted(long address, LongConsumer free) {
            this.address = address;
            this.free = free;
        }

        boolean retain() {
            return count.getAndUpdate(old -> old == 0 ? 0 : old + 1) != 0;
        }

        void release() {
            if (count.decrementAndGet() == 0) {
                free.accept(address);
            }
        }
    }
}
