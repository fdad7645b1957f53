package penstock.spring.channel;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.springframework.messaging.Message;
import org.springframework.messaging.converter.MessageConversionException;
import penstock.spring.codec.MessageCodec;
import penstock.spring.delivery.DeliveryAcknowledgment;
import penstock.spring.transaction.Transaction;
import penstock.spring.transaction.Transactions;
import penstock.spring.transaction.TypedKey;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Pages;
import penstock.spring.wire.Reply;

/** A queue as one stream per priority, with one consumer group. An entry is deleted when it is acknowledged. */
final class StreamQueue {
    /** A blocked read does not cover a dynamic priority that is first used after the read began. */
    private static final Duration DYNAMIC_PRIORITY_BLOCK_TIME = Duration.ofMillis(250);

    private final ConnectionManager connections;
    private final Transactions transactions;
    private final PriorityStreams priorityStreams;
    private final ConsumerGroup consumerGroup;

    record Delivery(Message<?> message, EntryAcknowledgment acknowledgment) {}

    StreamQueue(ConnectionManager connections, Transactions transactions, String prefix, QueueSettings settings) {
        this.connections = connections;
        this.transactions = transactions;
        this.priorityStreams = new PriorityStreams(connections, prefix, settings.priorityLevels());
        this.consumerGroup = new ConsumerGroup(connections, transactions.getRetryQueue(), priorityStreams, settings);
    }

    void send(Message<?> message, MessageCodec codec) {
        PriorityStreams.Level level = priorityStreams.selectLevel(message);
        Command add = new Command("XADD", level.stream(), "*").withFields(codec.encode(message));
        Optional<Command> indexUpdate = priorityStreams.createIndexUpdate(level);
        Optional<Transaction> transaction = transactions.findCurrent();
        if (transaction.isPresent()) {
            indexUpdate.ifPresent(command -> transaction.get().write(priorityStreams.getIndexKey(), command));
            transaction.get().write(TypedKey.ofStream(level.stream()), add);
            return;
        }
        transactions.getRetryQueue().flush();
        indexUpdate.ifPresentOrElse(
                command -> connections.executeAtomically(List.of(command, add)), () -> connections.execute(add));
        // Spring's Flux adapter sends an undelivered message back on cancellation. The new entry replaces the old one.
        if (DeliveryAcknowledgment.fromHeader(message) instanceof EntryAcknowledgment acknowledgment
                && acknowledgment.isDeliveryOf(message, consumerGroup)
                && !acknowledgment.isBeingHandled()) {
            acknowledgment.settle(DeliveryAcknowledgment.Settlement.DELETE);
        }
    }

    /** Returns the next message, if there is one. */
    Optional<Delivery> poll(MessageCodec codec) {
        return consumerGroup.read().map(acknowledgment -> decode(acknowledgment, codec));
    }

    /** Returns the next message, and waits up to {@code timeoutNanos} for one. */
    Optional<Delivery> poll(MessageCodec codec, long timeoutNanos) throws InterruptedException {
        long startNanos = System.nanoTime();
        long maxBlockNanos = priorityStreams.isDynamic() ? DYNAMIC_PRIORITY_BLOCK_TIME.toNanos() : Long.MAX_VALUE;
        Optional<EntryAcknowledgment> entry = consumerGroup.read();
        while (entry.isEmpty()) {
            long remainingNanos = timeoutNanos - (System.nanoTime() - startNanos);
            if (remainingNanos <= 0) {
                break;
            }
            entry = consumerGroup.readBlocking(Math.min(remainingNanos, maxBlockNanos));
        }
        return entry.map(acknowledgment -> decode(acknowledgment, codec));
    }

    /** Counts the unacknowledged messages, and the dead letters that retention has not yet trimmed. */
    int size() {
        List<Command> lengths = listStreams().stream()
                .map(stream -> new Command("XLEN", stream))
                .toList();
        return Math.toIntExact(connections.executeAtomically(lengths).asList().stream()
                .mapToLong(Reply::asLong)
                .sum());
    }

    /** Reads the messages in order without delivering them. */
    Stream<Message<?>> browse(MessageCodec codec, int pageSize) {
        record Position(int streamIndex, String startId) {}
        List<String> streams = listStreams();
        return Pages.stream(new Position(0, "-"), position -> {
                    String stream = streams.get(position.streamIndex());
                    List<Reply> entries = connections
                            .execute(new Command("XRANGE", stream, position.startId(), "+", "COUNT", pageSize))
                            .asList();
                    Position next = entries.size() == pageSize
                            ? new Position(
                                    position.streamIndex(),
                                    "(" + entries.getLast().get(0).asString())
                            : new Position(position.streamIndex() + 1, "-");
                    return new Pages.Page<>(entries, next.streamIndex() < streams.size() ? next : null);
                })
                .map(entry -> codec.decode(entry.get(1).asFields()));
    }

    /** Removes every message. The streams stay, since receivers may be blocked on them. */
    void clear() {
        List<String> streams = listStreams();
        Optional<Transaction> transaction = transactions.findCurrent();
        if (transaction.isPresent()) {
            streams.forEach(stream -> transaction.get().write(TypedKey.ofStream(stream), createTrimCommand(stream)));
        } else {
            connections.executeAtomically(
                    streams.stream().map(StreamQueue::createTrimCommand).toList());
        }
    }

    private static Command createTrimCommand(String stream) {
        return new Command("XTRIM", stream, "MAXLEN", 0, "DELREF");
    }

    private List<String> listStreams() {
        transactions.getRetryQueue().flush();
        return priorityStreams.listLevels().stream()
                .map(PriorityStreams.Level::stream)
                .toList();
    }

    /** An entry that cannot be decoded stays pending for a lease, so it is neither lost nor blocks the queue. */
    private Delivery decode(EntryAcknowledgment acknowledgment, MessageCodec codec) {
        Message<?> message;
        try {
            message = acknowledgment.decodeMessage(codec);
        } catch (RuntimeException e) {
            throw new MessageConversionException("Cannot decode " + acknowledgment + ", which stays in the queue", e);
        }
        transactions.findCurrent().ifPresent(acknowledgment::joinTransaction);
        return new Delivery(message, acknowledgment);
    }
}
