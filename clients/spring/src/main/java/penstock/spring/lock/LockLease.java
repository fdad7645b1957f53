package penstock.spring.lock;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import org.springframework.dao.DataAccessException;
import penstock.spring.transaction.RetryQueue;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Lease;
import penstock.spring.wire.Reply;

/** One acquisition of one {@code MG.LOCK}, under an owner name that is never reused. It is renewed until released. */
public final class LockLease {
    private static final Logger LOG = System.getLogger(LockLease.class.getName());

    private final ConnectionManager connections;
    private final RetryQueue retryQueue;
    private final String key;
    private final UUID name;
    private final UUID owner = UUID.randomUUID();
    private volatile Duration duration;
    private volatile Lease renewal;
    private volatile long fencingToken;
    private volatile boolean lost;

    public LockLease(ConnectionManager connections, RetryQueue retryQueue, String key, UUID name, Duration duration) {
        this.connections = connections;
        this.retryQueue = retryQueue;
        this.key = key;
        this.name = name;
        this.duration = duration;
    }

    public boolean tryAcquire() {
        retryQueue.flush();
        try {
            return startRenewing(connections.execute(createLockCommand(duration)));
        } catch (DataAccessException e) {
            if (RetryQueue.isConnectionFailure(e)) {
                releaseUnconfirmedGrant();
            }
            throw e;
        }
    }

    public boolean tryAcquire(long timeoutNanos) throws InterruptedException {
        if (tryAcquire()) {
            return true;
        }
        try {
            return startRenewing(connections.executeBlocking(
                    timeoutNanos, millis -> createLockCommand(duration).with("BLOCK", millis)));
        } catch (InterruptedException | DataAccessException e) {
            releaseUnconfirmedGrant();
            throw e;
        }
    }

    /** Renews the lock now, and returns whether it has been held without interruption. */
    boolean renew() {
        if (!lost) {
            // Renewing an expired lock acquires it again, with a new fencing token.
            Reply header = connections.execute(createLockCommand(duration));
            if (header.isNull() || parseFencingToken(header) != fencingToken) {
                lost = true;
            }
        }
        return !lost;
    }

    /** Like {@link #renew}, but the lock then expires after {@code timeToLive} instead of being renewed. */
    boolean renewOnce(Duration timeToLive) {
        stopRenewing();
        duration = timeToLive;
        return renew();
    }

    /** Stops the renewals, so that the lock expires at the end of its lease. */
    public void stopRenewing() {
        renewal.cancel();
    }

    /** Stops the renewals, and lets the lock expire after {@code delay}. */
    public void releaseAfter(Duration delay) {
        stopRenewing();
        retryQueue.runOrEnqueue("release " + this, () -> connections.execute(createLockCommand(delay)));
    }

    /** Runs an idempotent command and then releases the lock, in one round trip. */
    public void releaseAfter(Command command) {
        stopRenewing();
        List<Command> commands = List.of(command, createLockCommand(Duration.ZERO));
        retryQueue.runOrEnqueue("write under " + this, () -> connections.executePipeline(commands));
    }

    /** Returns false if the lock is known to have expired while it was held. */
    public boolean release() {
        stopRenewing();
        AtomicBoolean wasOwner = new AtomicBoolean(true);
        retryQueue.runOrEnqueue("release " + this, () -> wasOwner.set(!unlock().isNull()));
        return wasOwner.get() && !lost;
    }

    @Override
    public String toString() {
        return "the lock " + name + " in " + key;
    }

    private void releaseUnconfirmedGrant() {
        retryQueue.enqueue("release " + this, this::unlock);
    }

    private Reply unlock() {
        return connections.execute(createLockCommand(Duration.ZERO));
    }

    private boolean startRenewing(Reply header) {
        if (header.isNull()) {
            return false;
        }
        fencingToken = parseFencingToken(header);
        renewal = new Lease(connections, duration, this::renewInBackground);
        return true;
    }

    private void renewInBackground() {
        try {
            renew();
        } catch (DataAccessException e) {
            // The connection layer logs an outage once.
            if (!RetryQueue.isConnectionFailure(e)) {
                LOG.log(Level.WARNING, "Could not renew " + this + ": " + e.getMessage());
            }
        }
    }

    private Command createLockCommand(Duration timeToLive) {
        return new Command("MG.LOCK", key, name, owner, timeToLive.toMillis());
    }

    private static long parseFencingToken(Reply header) {
        return header.asMap().get("version").asLong();
    }
}
