package sardonyx;

import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static sardonyx.Fixtures.dense;
import static sardonyx.Fixtures.runDense;
import static sardonyx.Fixtures.session;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.After;
import org.junit.Test;

public class ThreadsTest {
    private static final int THREADS = 4;

    private final ExecutorService pool = Executors.newFixedThreadPool(THREADS);

    @After
    public void stopThePool() {
        pool.shutdownNow();
    }

    @Test(timeout = 120_000)
    public void runsThatRaceWithCloseAreRightOrRefused() throws Exception {
        for (int round = 0; round < 100; round++) {
            Session session = session("dense");
            CountDownLatch running = new CountDownLatch(THREADS);
            List<Future<?>> workers = new ArrayList<>();
            for (int thread = 1; thread <= THREADS; thread++) {
                float[] x = new float[3 * thread];
                Arrays.fill(x, thread);
                workers.add(pool.submit(() -> assertThrows(IllegalStateException.class, () -> {
                    running.countDown();
                    while (true) {
                        assertArrayEquals(dense(x), runDense(session, x), 0);
                    }
                })));
            }
            running.await();
            session.close();
            for (Future<?> worker : workers) {
                worker.get();
            }
        }
    }

    @Test
    public void aHandleIsFreedOnceAndAfterItsLastUse() {
        List<Long> freed = new ArrayList<>();
        Handle handle = new Handle("thing", 7, freed::add);
        handle.use(address -> {
            handle.close();
            handle.close();
            assertEquals(List.of(), freed);
            return assertThrows(IllegalStateException.class, () -> handle.use(again -> null));
        });
        handle.close();
        assertEquals(List.of(7L), freed);
    }

    @Test(timeout = 120_000)
    public void aForgottenHandleIsFreed() {
        CountDownLatch freed = new CountDownLatch(1);
        new Handle("thing", 7, address -> freed.countDown());
        while (freed.getCount() > 0) {
            System.gc();
        }
    }
}
