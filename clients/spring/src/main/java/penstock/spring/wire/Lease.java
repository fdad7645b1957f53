package penstock.spring.wire;

import java.time.Duration;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.springframework.util.Assert;

/** Periodically renews the lease on a message or a lock while this JVM holds it. */
public final class Lease {
    public static final Duration DEFAULT_DURATION = Duration.ofSeconds(30);

    private static final Duration MIN_DURATION = Duration.ofMillis(100);
    private static final Duration MAX_DURATION = Duration.ofDays(1);

    private final Lock renewalLock = new ReentrantLock();
    private final ScheduledFuture<?> renewalTask;
    private boolean cancelled;

    /** Renews three times per {@code duration}, so that one renewal may fail. The renewal must not throw. */
    public Lease(ConnectionManager connections, Duration duration, Runnable renewal) {
        renewalTask = connections.scheduleRepeating(duration.dividedBy(3), () -> {
            renewalLock.lock();
            try {
                if (!cancelled) {
                    renewal.run();
                }
            } finally {
                renewalLock.unlock();
            }
        });
    }

    public static Duration validateDuration(Duration duration) {
        Assert.isTrue(
                duration.compareTo(MIN_DURATION) >= 0 && duration.compareTo(MAX_DURATION) <= 0,
                () -> "The lease duration must be from 100 ms to 1 day, but got " + duration);
        return duration;
    }

    /** No renewal runs after this call returns: a late one would reacquire what the caller is about to release. */
    public void cancel() {
        renewalLock.lock();
        cancelled = true;
        renewalLock.unlock();
        renewalTask.cancel(false);
    }
}
