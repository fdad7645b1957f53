package penstock.spring.wire;

import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisException;
import io.lettuce.core.RedisURI;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.QueryTimeoutException;

/** One connection, with Lettuce's failures translated into Spring's. The caller serializes calls to {@link #write}. */
final class Connection {
    private final RedisChannelHandler<?, ?> channel;
    private final RedisURI uri;
    private final OutageMonitor outageMonitor;
    private final AtomicBoolean closed = new AtomicBoolean();

    Connection(RedisChannelHandler<?, ?> channel, RedisURI uri, OutageMonitor outageMonitor) {
        this.channel = channel;
        this.uri = uri;
        this.outageMonitor = outageMonitor;
    }

    /** Writes commands as one batch, and returns the last one's reply, or the first failure. */
    CompletableFuture<Reply> write(List<Command> commands) {
        var batch = commands.stream().map(Command::toLettuceCommand).toList();
        try {
            // Bypasses the connection's dispatch, which would intercept the replies between MULTI and EXEC.
            channel.getChannelWriter().write(batch);
        } catch (RedisException e) {
            throw recordDisconnect(e);
        }
        return batch.getLast().handle((last, _) -> {
            // Replies are ordered, so all have arrived. The first failure is more specific than EXECABORT.
            batch.stream().filter(CompletableFuture::isCompletedExceptionally).forEach(CompletableFuture::join);
            return last;
        });
    }

    Reply awaitReply(CompletableFuture<Reply> reply, Duration timeout) throws InterruptedException {
        try {
            return reply.get(timeout.toNanos(), TimeUnit.NANOSECONDS);
        } catch (ExecutionException e) {
            throw translateFailure(e.getCause());
        } catch (CancellationException e) {
            throw recordDisconnect(e);
        } catch (TimeoutException e) {
            close();
            throw outageMonitor.recordFailure(new QueryTimeoutException(
                    "Penstock at " + uri + " did not reply within " + timeout.toMillis() + " ms", e));
        }
    }

    /** Translates the failure of a command: an error reply, or a disconnect. */
    DataAccessException translateFailure(Throwable failure) {
        return failure instanceof RedisCommandExecutionException error
                ? new RefusedException(error.getMessage())
                : recordDisconnect(failure);
    }

    boolean isOpen() {
        return !closed.get() && channel.isOpen();
    }

    void close() {
        if (closed.compareAndSet(false, true) && !channel.isClosed()) {
            channel.closeAsync();
        }
    }

    private DataAccessException recordDisconnect(Throwable cause) {
        // Lettuce can still report the channel as open, and the next command must reconnect.
        close();
        return outageMonitor.recordFailure(ConnectionErrors.translateDisconnect(uri, cause));
    }
}
