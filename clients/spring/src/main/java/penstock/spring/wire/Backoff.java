package penstock.spring.wire;

import java.time.Duration;
import java.util.concurrent.ThreadLocalRandom;

/** Exponential back-off with jitter. Not thread-safe. */
public final class Backoff {
    private static final long INITIAL_DELAY_NANOS = Duration.ofMillis(20).toNanos();

    /** A call during an outage waits for the next connection attempt, so this also bounds that wait. */
    private static final long MAX_DELAY_NANOS = Duration.ofSeconds(1).toNanos();

    private long delayNanos = INITIAL_DELAY_NANOS;

    /** Returns from 75% to 100% of the current delay, and doubles the current delay. */
    public long nextDelayNanos() {
        long jitteredNanos = delayNanos - ThreadLocalRandom.current().nextLong(delayNanos / 4);
        delayNanos = Math.min(2 * delayNanos, MAX_DELAY_NANOS);
        return jitteredNanos;
    }

    public void reset() {
        delayNanos = INITIAL_DELAY_NANOS;
    }
}
