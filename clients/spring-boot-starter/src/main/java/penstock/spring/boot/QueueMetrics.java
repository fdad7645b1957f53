package penstock.spring.boot;

import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.binder.MeterBinder;
import java.time.Duration;
import java.util.function.IntSupplier;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.dao.QueryTimeoutException;
import penstock.spring.Penstock;

/** Registers the gauge {@code penstock.queue.depth} for each queue, including those that are opened later. */
final class QueueMetrics implements MeterBinder {
    /** Each read during an outage waits for a connection attempt. A scrape waits for one, not for one per queue. */
    private static final long RETRY_DELAY_NANOS = Duration.ofSeconds(2).toNanos();

    private final Penstock penstock;
    private volatile long nextReadNanos = System.nanoTime();

    QueueMetrics(Penstock penstock) {
        this.penstock = penstock;
    }

    @Override
    public void bindTo(MeterRegistry registry) {
        penstock.addQueueListener((name, size) -> Gauge.builder("penstock.queue.depth", () -> readDepth(size))
                .description("The messages that are waiting or being handled")
                .tag("queue", name)
                .register(registry));
    }

    /** Returns NaN during an outage, which the connection layer logs. */
    private double readDepth(IntSupplier size) {
        if (System.nanoTime() - nextReadNanos < 0) {
            return Double.NaN;
        }
        try {
            return size.getAsInt();
        } catch (DataAccessResourceFailureException | QueryTimeoutException _) {
            nextReadNanos = System.nanoTime() + RETRY_DELAY_NANOS;
            return Double.NaN;
        }
    }
}
