package penstock.spring.wire;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongFunction;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.DataAccessResourceFailureException;

/**
 * The connections to one daemon.
 *
 * <p>Threads share one connection, so that their commands share system calls and disk syncs. Only a blocking command gets
 * a dedicated connection. No command is sent twice: Lettuce would replay the tail of a MULTI on a new connection, so its
 * automatic reconnection is disabled. A disconnect fails the commands in flight, and the next command reconnects.
 */
public final class ConnectionManager implements AutoCloseable {
    private static final Logger LOG = System.getLogger(ConnectionManager.class.getName());

    /** A longer wait is split into several commands, so that a half-open connection is detected. */
    private static final Duration MAX_BLOCK_DURATION = Duration.ofSeconds(10);

    private final RedisURI uri;
    private final OutageMonitor outageMonitor;
    private final Connector connector;
    private final ScheduledThreadPoolExecutor scheduler;
    private final Deque<Connection> idleConnections = new ConcurrentLinkedDeque<>();
    private final Lock writeLock = new ReentrantLock();
    private final Lock reconnectLock = new ReentrantLock();
    private volatile Connection sharedConnection;

    public ConnectionManager(RedisURI uri) {
        this(uri, SslOptions.create());
    }

    /** @param sslOptions the trusted certificate authorities and the client certificate, used if {@code uri} has TLS */
    public ConnectionManager(RedisURI uri, SslOptions sslOptions) {
        this.uri = uri;
        outageMonitor = new OutageMonitor(uri, this::ping);
        connector = new Connector(uri, sslOptions, outageMonitor);
        ThreadFactory threadFactory =
                Thread.ofPlatform().name("penstock-leases").daemon().factory();
        scheduler = new ScheduledThreadPoolExecutor(1, threadFactory);
        scheduler.setRemoveOnCancelPolicy(true);
    }

    /** Runs a command. An interrupt does not end the wait, which would leave the outcome unknown. */
    public Reply execute(Command command) {
        return executePipeline(List.of(command));
    }

    /** Runs commands in one round trip, and returns the last one's reply. */
    public Reply executePipeline(List<Command> commands) {
        return write(commands).awaitReply();
    }

    /** Sends a command whose loss is tolerable, without waiting for its reply. Later calls see its effect. */
    public void submitAndForget(Command command) {
        submit(command).exceptionally(ConnectionManager::logUnobservedFailure);
    }

    /** Sends a command without waiting. The future fails with the exception that {@link #execute} would throw. */
    public CompletableFuture<Reply> submit(Command command) {
        CompletableFuture<Reply> result = new CompletableFuture<>();
        try {
            PendingReply pending = write(List.of(command));
            pending.reply().whenComplete((reply, failure) -> {
                if (failure == null) {
                    result.complete(reply);
                } else {
                    Throwable cause = NestedExceptionUtils.getMostSpecificCause(failure);
                    result.completeExceptionally(pending.connection().translateFailure(cause));
                }
            });
        } catch (DataAccessException e) {
            result.completeExceptionally(e);
        }
        return result;
    }

    /** Runs commands as one MULTI. The reply is EXEC's: their replies, or null if a condition failed. */
    public Reply executeAtomically(List<Command> commands) {
        List<Command> transaction = new ArrayList<>(commands.size() + 2);
        transaction.add(new Command("MULTI"));
        transaction.addAll(commands);
        transaction.add(new Command("EXEC"));
        return executePipeline(transaction);
    }

    /**
     * Repeats a blocking command until its reply is not null, or {@code timeoutNanos} has elapsed.
     *
     * @param command creates the command from its BLOCK timeout in milliseconds, which is at least 1
     */
    public Reply executeBlocking(long timeoutNanos, LongFunction<Command> command) throws InterruptedException {
        long startNanos = System.nanoTime();
        Reply reply = Reply.NULL;
        for (long remainingNanos = timeoutNanos;
                remainingNanos > 0 && reply.isNull();
                remainingNanos = timeoutNanos - (System.nanoTime() - startNanos)) {
            long blockMillis =
                    TimeUnit.NANOSECONDS.toMillis(Math.min(remainingNanos, MAX_BLOCK_DURATION.toNanos()) - 1) + 1;
            Connection connection = acquireIdleConnection();
            try {
                reply = connection.awaitReply(
                        connection.write(List.of(command.apply(blockMillis))),
                        uri.getTimeout().plusMillis(blockMillis));
            } catch (InterruptedException | RuntimeException e) {
                connection.close();
                throw e;
            }
            idleConnections.push(connection);
        }
        return reply;
    }

    /** Throws a {@link DataAccessException} that names the cause unless the daemon replies. */
    public void ping() {
        execute(new Command("PING"));
    }

    /** Runs {@code listener} on a background thread at the end of each outage, even if no other call is made. */
    public void addRecoveryListener(Runnable listener) {
        outageMonitor.addRecoveryListener(listener);
    }

    public void removeRecoveryListener(Runnable listener) {
        outageMonitor.removeRecoveryListener(listener);
    }

    ScheduledFuture<?> scheduleRepeating(Duration period, Runnable task) {
        return scheduler.scheduleWithFixedDelay(task, period.toNanos(), period.toNanos(), TimeUnit.NANOSECONDS);
    }

    /** Waits for the commands in flight, and closes every connection. */
    @Override
    public void close() {
        scheduler.shutdownNow();
        outageMonitor.close();
        try {
            if (sharedConnection != null && sharedConnection.isOpen()) {
                ping();
            }
        } catch (DataAccessException e) {
            logUnobservedFailure(e);
        } finally {
            connector.close();
        }
    }

    private PendingReply write(List<Command> commands) {
        Connection connection = getSharedConnection();
        writeLock.lock();
        try {
            return new PendingReply(connection, connection.write(commands), uri.getTimeout());
        } finally {
            writeLock.unlock();
        }
    }

    private Connection getSharedConnection() {
        Connection connection = sharedConnection;
        if (connection != null && connection.isOpen()) {
            return connection;
        }
        long requestNanos = System.nanoTime();
        reconnectLock.lock();
        try {
            if (sharedConnection == null || !sharedConnection.isOpen()) {
                if (sharedConnection != null) {
                    sharedConnection.close();
                }
                sharedConnection = connector.connect(requestNanos);
            }
            return sharedConnection;
        } finally {
            reconnectLock.unlock();
        }
    }

    private record PendingReply(Connection connection, CompletableFuture<Reply> reply, Duration timeout) {
        Reply awaitReply() {
            return Uninterruptible.call(() -> connection.awaitReply(reply, timeout));
        }
    }

    private Connection acquireIdleConnection() {
        for (Connection connection = idleConnections.poll(); connection != null; connection = idleConnections.poll()) {
            if (connection.isOpen()) {
                return connection;
            }
            connection.close();
        }
        return connector.connect(System.nanoTime());
    }

    /** Logs the failure of a command that has no waiting caller, unless it is part of an outage, which is logged once. */
    private static Reply logUnobservedFailure(Throwable failure) {
        if (!(failure instanceof DataAccessResourceFailureException)) {
            LOG.log(
                    Level.WARNING,
                    "An acknowledgement or lease renewal failed, so a message may be redelivered: " + failure);
        }
        return Reply.NULL;
    }
}
