package penstock.spring.wire;

import io.lettuce.core.ClientOptions;
import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import io.lettuce.core.TimeoutOptions;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.protocol.ProtocolVersion;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.springframework.dao.DataAccessResourceFailureException;

/**
 * Opens connections one at a time, with back-off after a failed attempt.
 *
 * <p>A caller fails only on an attempt that started after its request, so the first call after the daemon's restart
 * succeeds. Concurrent callers share one failed attempt.
 */
final class Connector implements AutoCloseable {
    private final RedisURI uri;
    private final RedisClient client;
    private final OutageMonitor outageMonitor;
    private final Lock lock = new ReentrantLock();
    private final Backoff backoff = new Backoff();

    /** Null if the last attempt succeeded. Guarded by {@code lock}. */
    private FailedAttempt lastFailure;

    private volatile boolean closed;

    private record FailedAttempt(Throwable cause, long startNanos, long retryNanos) {}

    Connector(RedisURI uri, SslOptions sslOptions, OutageMonitor outageMonitor) {
        this.uri = uri;
        this.outageMonitor = outageMonitor;
        client = RedisClient.create(uri);
        client.setOptions(ClientOptions.builder()
                .protocolVersion(ProtocolVersion.RESP2)
                .autoReconnect(false)
                .timeoutOptions(TimeoutOptions.create())
                .sslOptions(sslOptions)
                .build());
    }

    /** @param requestNanos the {@link System#nanoTime} at which the caller found that it needs a connection */
    Connection connect(long requestNanos) {
        lock.lock();
        try {
            if (lastFailure != null) {
                if (lastFailure.startNanos() - requestNanos >= 0) {
                    throw ConnectionErrors.translateConnectFailure(uri, lastFailure.cause());
                }
                sleepUntil(lastFailure.retryNanos());
            }
            return attemptConnection();
        } finally {
            lock.unlock();
        }
    }

    @Override
    public void close() {
        closed = true;
        client.shutdown();
    }

    private Connection attemptConnection() {
        if (closed) {
            throw new DataAccessResourceFailureException("The client of Penstock at " + uri + " is closed");
        }
        long startNanos = System.nanoTime();
        try {
            var channel = (RedisChannelHandler<?, ?>)
                    client.connectAsync(ByteArrayCodec.INSTANCE, uri).join();
            lastFailure = null;
            backoff.reset();
            return new Connection(channel, uri, outageMonitor);
        } catch (CompletionException e) {
            lastFailure = new FailedAttempt(e.getCause(), startNanos, System.nanoTime() + backoff.nextDelayNanos());
            throw outageMonitor.recordFailure(ConnectionErrors.translateConnectFailure(uri, e.getCause()));
        }
    }

    private static void sleepUntil(long deadlineNanos) {
        Uninterruptible.call(() -> {
            TimeUnit.NANOSECONDS.sleep(deadlineNanos - System.nanoTime());
            return null;
        });
    }
}
