package penstock.spring.wire;

import io.lettuce.core.RedisURI;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import org.springframework.dao.DataAccessException;

/** Logs the start and the end of each outage, probes the daemon in between, and then runs the recovery listeners. */
final class OutageMonitor implements AutoCloseable {
    private static final Logger LOG = System.getLogger(ConnectionManager.class.getName());

    private final RedisURI uri;
    private final Runnable probe;
    private final List<Runnable> recoveryListeners = new CopyOnWriteArrayList<>();

    /** Null unless an outage is in progress. */
    private Thread probeThread;

    private boolean rejectionLogged;
    private volatile boolean closed;

    /** @param probe throws a {@link DataAccessException} unless the daemon replies */
    OutageMonitor(RedisURI uri, Runnable probe) {
        this.uri = uri;
        this.probe = probe;
    }

    void addRecoveryListener(Runnable listener) {
        recoveryListeners.add(listener);
    }

    void removeRecoveryListener(Runnable listener) {
        recoveryListeners.remove(listener);
    }

    /** Starts an outage unless one is in progress, and returns {@code failure}. */
    synchronized DataAccessException recordFailure(DataAccessException failure) {
        if (closed) {
            return failure;
        }
        // A daemon that restarts with other credentials changes the cause within one outage.
        boolean isRejection = ConnectionErrors.isRejection(failure);
        if (probeThread == null || (isRejection && !rejectionLogged)) {
            LOG.log(Level.WARNING, "Retrying with back-off: " + failure.getMessage());
            rejectionLogged = isRejection;
        }
        if (probeThread == null) {
            probeThread = Thread.ofVirtual().name("penstock-reconnect").start(this::probeUntilRecovered);
        }
        return failure;
    }

    @Override
    public synchronized void close() {
        closed = true;
        if (probeThread != null) {
            probeThread.interrupt();
        }
    }

    private void probeUntilRecovered() {
        long startNanos = System.nanoTime();
        Backoff backoff = new Backoff();
        try {
            do {
                TimeUnit.NANOSECONDS.sleep(backoff.nextDelayNanos());
            } while (!closed && !tryProbe());
        } catch (InterruptedException _) {
            return;
        }
        synchronized (this) {
            if (closed) {
                return;
            }
            probeThread = null;
            long durationMillis = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos);
            LOG.log(Level.INFO, "Connected to Penstock at " + uri + " after an outage of " + durationMillis + " ms");
        }
        recoveryListeners.forEach(OutageMonitor::runListener);
    }

    private boolean tryProbe() {
        try {
            probe.run();
            return true;
        } catch (DataAccessException _) {
            return false;
        }
    }

    private static void runListener(Runnable listener) {
        try {
            listener.run();
        } catch (UnreachableException _) {
            // A new outage has started, and the listener runs again at its end.
        } catch (RuntimeException e) {
            LOG.log(Level.ERROR, "A recovery listener failed", e);
        }
    }
}
