package penstock.spring.channel;

import java.time.Duration;
import org.springframework.util.Assert;
import penstock.spring.wire.Lease;

/**
 * How a queue orders and redelivers. Every JVM that uses a queue should give it the same settings.
 *
 * @param priorityLevels the {@code priority} header is clamped to the range from 0 to one less than this, unless it is
 *     {@link #ALL_PRIORITIES}
 * @param lease how long after its JVM died a message is redelivered
 * @param maxDeliveries how often a message is delivered before it becomes a dead letter; 0 for no limit
 * @param deadLetterChannel the name of the {@link PenstockChannel} that receives dead letters, or null
 * @param minBackOff the delay after the first failed delivery, which doubles with each further one; zero for no delay
 * @param maxBackOff the upper bound of that delay
 */
public record QueueSettings(
        int priorityLevels,
        Duration lease,
        int maxDeliveries,
        String deadLetterChannel,
        Duration minBackOff,
        Duration maxBackOff) {
    /** The value of {@code priorityLevels} that orders by any {@code int}, with messages that have no priority last. */
    public static final int ALL_PRIORITIES = Integer.MAX_VALUE;

    private static final int MAX_PRIORITY_LEVELS = 256;
    private static final Duration BACK_OFF_LIMIT = Duration.ofDays(1);

    public static final QueueSettings FIFO =
            new QueueSettings(1, Lease.DEFAULT_DURATION, 0, null, Duration.ofSeconds(1), Duration.ofMinutes(1));
    public static final QueueSettings PRIORITY = FIFO.withPriorityLevels(ALL_PRIORITIES);

    public QueueSettings {
        Assert.isTrue(
                priorityLevels == ALL_PRIORITIES || (priorityLevels >= 1 && priorityLevels <= MAX_PRIORITY_LEVELS),
                () -> "A queue has from 1 to 256 priority levels, but got " + priorityLevels);
        Lease.validateDuration(lease);
        Assert.isTrue(
                deadLetterChannel == null ? maxDeliveries == 0 : maxDeliveries > 0,
                () -> "Dead letters need both a channel and a positive number of deliveries, but got the channel "
                        + deadLetterChannel + " and " + maxDeliveries + " deliveries");
        boolean isBackOffValid = minBackOff.compareTo(Duration.ofMillis(1)) >= 0
                && minBackOff.compareTo(maxBackOff) <= 0
                && maxBackOff.compareTo(BACK_OFF_LIMIT) <= 0;
        Assert.isTrue(
                isBackOffValid || (minBackOff.isZero() && maxBackOff.isZero()),
                () -> "Back-off needs 1 ms <= min <= max <= 1 day, but got min " + minBackOff + " and max "
                        + maxBackOff);
    }

    public QueueSettings withPriorityLevels(int levels) {
        return new QueueSettings(levels, lease, maxDeliveries, deadLetterChannel, minBackOff, maxBackOff);
    }

    public QueueSettings withLease(Duration duration) {
        return new QueueSettings(priorityLevels, duration, maxDeliveries, deadLetterChannel, minBackOff, maxBackOff);
    }

    public QueueSettings withDeadLetters(int deliveries, String channel) {
        return new QueueSettings(priorityLevels, lease, deliveries, channel, minBackOff, maxBackOff);
    }

    /** After its nth failed delivery, a message waits min × 2^(n − 1), at most {@code max}. Later messages pass it. */
    public QueueSettings withBackOff(Duration min, Duration max) {
        return new QueueSettings(priorityLevels, lease, maxDeliveries, deadLetterChannel, min, max);
    }

    /** A failed message is redelivered at once, before later messages, which preserves a single consumer's order. */
    public QueueSettings withoutBackOff() {
        return withBackOff(Duration.ZERO, Duration.ZERO);
    }
}
