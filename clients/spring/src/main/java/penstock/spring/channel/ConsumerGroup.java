package penstock.spring.channel;

import java.time.Duration;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Collectors;
import org.springframework.dao.DataAccessException;
import penstock.spring.transaction.RetryQueue;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Pages;
import penstock.spring.wire.RefusedException;
import penstock.spring.wire.Reply;
import penstock.spring.wire.Uninterruptible;

/**
 * Reads the entries of one queue through its consumer group.
 *
 * <p>Concurrent reads use different consumer names. So if a reply is lost, the pending entries of that consumer that
 * this JVM does not know identify the lost delivery. It is released before the next read, which preserves the order.
 */
final class ConsumerGroup {
    static final String NAME = "spring";

    /** A consumer without pending entries that has not read for this long is deleted when a JVM opens the queue. */
    private static final Duration MAX_CONSUMER_IDLE_TIME = Duration.ofHours(1);

    /** Outlasts the longest single BLOCK of the connection layer, which is 10 s. */
    private static final int BLOCKED_READ_RECHECK_COUNT = 11;

    final ConnectionManager connections;
    final RetryQueue retryQueue;
    final QueueSettings settings;

    private final PriorityStreams priorityStreams;
    private final Set<String> configuredStreams = ConcurrentHashMap.newKeySet();
    private final Deque<Consumer> idleConsumers = new ConcurrentLinkedDeque<>();
    private final AtomicReference<EntryRef> lastExemptedEntry = new AtomicReference<>();

    record EntryRef(String stream, String id) {}

    /** @param unsettled weak, because the application may drop a message without settling it */
    record Consumer(String name, Set<EntryAcknowledgment> unsettled) {
        Consumer() {
            this(
                    NAME + "-" + UUID.randomUUID(),
                    Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>())));
        }
    }

    ConsumerGroup(
            ConnectionManager connections,
            RetryQueue retryQueue,
            PriorityStreams priorityStreams,
            QueueSettings settings) {
        this.connections = connections;
        this.retryQueue = retryQueue;
        this.priorityStreams = priorityStreams;
        this.settings = settings;
    }

    Optional<EntryAcknowledgment> read() {
        return Uninterruptible.call(() -> readBlocking(0));
    }

    /** @param timeoutNanos 0 does not block */
    Optional<EntryAcknowledgment> readBlocking(long timeoutNanos) throws InterruptedException {
        retryQueue.flush();
        priorityStreams.deleteUnusedLevels();
        while (true) {
            try {
                return readStreams(configureStreams(), timeoutNanos);
            } catch (RefusedException e) {
                if (!isGroupMissing(e)) {
                    throw e;
                }
                configuredStreams.clear();
            }
        }
    }

    /** Returns false if {@code entry} is also the last entry for which this was called. */
    boolean tryExemptFromBackOff(EntryRef entry) {
        return !entry.equals(lastExemptedEntry.getAndSet(entry));
    }

    /** Returns true if the stream or its consumer group was deleted, before or during the command. */
    static boolean isGroupMissing(RefusedException error) {
        // XGROUP and XINFO have no error code for a missing key.
        return error.getErrorCode().equals("NOGROUP")
                || error.getMessage().contains("requires the key to exist")
                || error.getMessage().contains("no such key");
    }

    private Optional<EntryAcknowledgment> readStreams(List<String> streams, long timeoutNanos)
            throws InterruptedException {
        Consumer consumer = Optional.ofNullable(idleConsumers.poll()).orElseGet(Consumer::new);
        Reply reply;
        try {
            reply = timeoutNanos == 0
                    ? connections.execute(createReadCommand(consumer, streams, 0))
                    : connections.executeBlocking(timeoutNanos, millis -> createReadCommand(consumer, streams, millis));
        } catch (RefusedException e) {
            idleConsumers.push(consumer);
            throw e;
        } catch (InterruptedException | DataAccessException e) {
            recoverLostDelivery(consumer, streams, timeoutNanos == 0 ? 0 : BLOCKED_READ_RECHECK_COUNT);
            throw e;
        }
        EntryAcknowledgment acknowledgment = null;
        if (!reply.isNull()) {
            Reply entry = reply.get(0).get(1).get(0);
            EntryRef entryRef =
                    new EntryRef(reply.get(0).get(0).asString(), entry.get(0).asString());
            acknowledgment = new EntryAcknowledgment(
                    this, consumer, entryRef, entry.get(1).asFields());
            consumer.unsettled().add(acknowledgment);
        }
        idleConsumers.push(consumer);
        return Optional.ofNullable(acknowledgment);
    }

    private Command createReadCommand(Consumer consumer, List<String> streams, long blockMillis) {
        Command read = new Command("XREADGROUP", "GROUP", NAME, consumer.name(), "COUNT", 1, "MAXCOUNT", 1)
                .with("CLAIM", settings.lease().toMillis());
        if (blockMillis > 0) {
            read.with("BLOCK", blockMillis);
        }
        read.with("STREAMS").with(streams.toArray());
        streams.forEach(_ -> read.with(">"));
        return read;
    }

    /**
     * The daemon can still deliver to a blocked read until it notices the closed connection or the read times out. So
     * the consumer is checked again each second, and is not reused before the last check.
     */
    private void recoverLostDelivery(Consumer consumer, List<String> streams, int recheckCount) {
        if (retryQueue.isClosed()) {
            return;
        }
        retryQueue.enqueue("release a delivery whose reply was lost", () -> {
            streams.forEach(stream -> releaseUnknownEntries(consumer, stream));
            if (recheckCount == 0) {
                idleConsumers.push(consumer);
            } else {
                CompletableFuture.delayedExecutor(1, TimeUnit.SECONDS)
                        .execute(() -> recoverLostDelivery(consumer, streams, recheckCount - 1));
            }
        });
    }

    private void releaseUnknownEntries(Consumer consumer, String stream) {
        Set<EntryRef> knownEntries;
        synchronized (consumer.unsettled()) {
            knownEntries = consumer.unsettled().stream()
                    .map(EntryAcknowledgment::getEntry)
                    .collect(Collectors.toSet());
        }
        try {
            // The lost delivery is one entry, so it is among this many.
            int count = knownEntries.size() + Pages.MAX_ITEMS;
            List<String> unknownIds =
                    connections
                            .execute(new Command("XPENDING", stream, NAME, "-", "+", count, consumer.name()))
                            .asList()
                            .stream()
                            .map(row -> row.get(0).asString())
                            .filter(id -> !knownEntries.contains(new EntryRef(stream, id)))
                            .toList();
            if (!unknownIds.isEmpty()) {
                connections.execute(new Command("XNACK", stream, NAME, "SILENT").withIds(unknownIds));
            }
        } catch (RefusedException e) {
            if (!isGroupMissing(e)) {
                throw e;
            }
        }
    }

    /** Returns the streams to read, highest priority first, each with its consumer group and delivery policy. */
    private List<String> configureStreams() {
        List<PriorityStreams.Level> levels = priorityStreams.listLevels();
        List<String> streams =
                levels.stream().map(PriorityStreams.Level::stream).toList();
        for (PriorityStreams.Level level : levels) {
            if (!configuredStreams.contains(level.stream())) {
                configureStream(level);
                configuredStreams.add(level.stream());
            }
        }
        if (configuredStreams.size() > streams.size()) {
            configuredStreams.retainAll(Set.copyOf(streams));
        }
        return streams;
    }

    private void configureStream(PriorityStreams.Level level) {
        String stream = level.stream();
        // MKSTREAM recreates a stream that was deleted since it was listed, so its index entry is needed again.
        priorityStreams.createIndexUpdate(level).ifPresent(connections::execute);
        try {
            connections.execute(new Command("XGROUP", "CREATE", stream, NAME, 0, "MKSTREAM"));
        } catch (RefusedException e) {
            if (!e.getErrorCode().equals("BUSYGROUP")) {
                throw e;
            }
        }
        Command policy = new Command("XGROUP", "CONFIG", stream, NAME)
                .with("REDELIVER", settings.lease().toMillis())
                .with(
                        "BACKOFF",
                        settings.minBackOff().toMillis(),
                        settings.maxBackOff().toMillis())
                .with("MAXDELIVERIES", settings.maxDeliveries());
        if (settings.deadLetterChannel() != null) {
            policy.with("DEADLETTER", Queues.toChannelPrefix(settings.deadLetterChannel()) + ":0");
            // The daemon acknowledges the original of a dead letter, and leaves its deletion to retention.
            connections.execute(new Command("XRETAIN", stream, "MAXLEN", 0));
        }
        connections.execute(policy);
        deleteIdleConsumers(stream);
    }

    private void deleteIdleConsumers(String stream) {
        for (Reply row : connections
                .execute(new Command("XINFO", "CONSUMERS", stream, NAME))
                .asList()) {
            Map<String, Reply> consumer = row.asMap();
            if (consumer.get("pending").asLong() == 0
                    && consumer.get("idle").asLong() > MAX_CONSUMER_IDLE_TIME.toMillis()) {
                connections.submitAndForget(new Command(
                        "XGROUP",
                        "DELCONSUMER",
                        stream,
                        NAME,
                        consumer.get("name").asString()));
            }
        }
    }
}
