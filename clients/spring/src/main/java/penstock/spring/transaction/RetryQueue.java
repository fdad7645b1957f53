package penstock.spring.transaction;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.dao.QueryTimeoutException;
import penstock.spring.wire.Backoff;
import penstock.spring.wire.ConnectionManager;

/**
 * Idempotent writes that must reach the daemon although their caller has moved on, such as acknowledgments.
 *
 * <p>They are retried in order on a background thread. Every other operation calls {@link #flush} first, so none
 * overtakes them.
 */
public final class RetryQueue implements AutoCloseable {
    private static final Logger LOG = System.getLogger(RetryQueue.class.getName());

    private final ConnectionManager connections;
    private final Queue<PendingWrite> pendingWrites = new ConcurrentLinkedQueue<>();
    private final Lock flushLock = new ReentrantLock();
    private final AtomicBoolean hasRetryThread = new AtomicBoolean();
    private volatile boolean closed;

    private record PendingWrite(String description, Runnable action) {}

    RetryQueue(ConnectionManager connections) {
        this.connections = connections;
    }

    /** Returns true if the command failed without a reply from the daemon, so it may or may not have run. */
    public static boolean isConnectionFailure(Throwable failure) {
        return failure instanceof DataAccessResourceFailureException || failure instanceof QueryTimeoutException;
    }

    /** Runs {@code action} now if the daemon is reachable, and otherwise when it is. Logs an error reply. */
    public void runOrEnqueue(String description, Runnable action) {
        try {
            runOrEnqueue(description, action, action);
        } catch (DataAccessException e) {
            logFailure(description, e);
        }
    }

    /**
     * Runs {@code firstAttempt}, and enqueues {@code retry} if the connection fails.
     *
     * @throws DataAccessException if the daemon replies to {@code firstAttempt} with an error
     */
    public void runOrEnqueue(String description, Runnable firstAttempt, Runnable retry) {
        if (pendingWrites.isEmpty()) {
            try {
                firstAttempt.run();
                return;
            } catch (DataAccessException e) {
                if (!isConnectionFailure(e)) {
                    throw e;
                }
            }
        }
        enqueue(description, retry);
    }

    /** Never blocks. {@code action} must not call {@link #flush}. */
    public void enqueue(String description, Runnable action) {
        if (closed) {
            logFailure(description, new IllegalStateException("The client is closed"));
            return;
        }
        pendingWrites.add(new PendingWrite(description, action));
        startRetryThread();
    }

    /** Runs all pending writes, or throws the connection failure that prevents it. */
    public void flush() {
        if (pendingWrites.isEmpty()) {
            return;
        }
        // During an outage, concurrent callers share one connection attempt here instead of queuing for the lock.
        connections.ping();
        flushLock.lock();
        try {
            while (!pendingWrites.isEmpty()) {
                runPendingWrite(pendingWrites.element());
                pendingWrites.remove();
            }
        } finally {
            flushLock.unlock();
        }
    }

    public boolean isClosed() {
        return closed;
    }

    /** Makes a last attempt, and logs each write that still cannot be sent. */
    @Override
    public void close() {
        closed = true;
        flushLock.lock();
        try {
            flush();
        } catch (DataAccessException e) {
            pendingWrites.forEach(write -> logFailure(write.description(), e));
            pendingWrites.clear();
        } finally {
            flushLock.unlock();
        }
    }

    private void runPendingWrite(PendingWrite write) {
        try {
            write.action().run();
        } catch (RuntimeException e) {
            if (isConnectionFailure(e)) {
                throw e;
            }
            logFailure(write.description(), e);
        }
    }

    private void startRetryThread() {
        if (!closed && !pendingWrites.isEmpty() && hasRetryThread.compareAndSet(false, true)) {
            Thread.ofVirtual().name("penstock-retries").start(this::flushUntilEmpty);
        }
    }

    private void flushUntilEmpty() {
        Backoff backoff = new Backoff();
        while (!closed && !pendingWrites.isEmpty()) {
            try {
                flush();
            } catch (DataAccessException _) {
                LockSupport.parkNanos(backoff.nextDelayNanos());
            }
        }
        hasRetryThread.set(false);
        // A write may have been enqueued after the last check of the loop.
        startRetryThread();
    }

    private static void logFailure(String description, Exception cause) {
        LOG.log(Level.ERROR, "Could not " + description + ": " + cause.getMessage());
    }
}
