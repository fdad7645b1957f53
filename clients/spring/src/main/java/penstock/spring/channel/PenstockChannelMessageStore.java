package penstock.spring.channel;

import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.store.MessageGroupQueue;
import org.springframework.integration.store.PriorityCapableChannelMessageStore;
import org.springframework.integration.util.UUIDConverter;
import org.springframework.messaging.Message;
import penstock.spring.codec.MessageCodec;
import penstock.spring.delivery.ReceiveScope;
import penstock.spring.store.LazyGroup;

/**
 * The store behind Spring's {@code QueueChannel} and {@code PriorityChannel}. Each group id is a queue.
 *
 * <p>A message that a consumer endpoint or a transaction polls is deleted after it has been handled. Any other poll
 * deletes it at once.
 */
public final class PenstockChannelMessageStore implements PriorityCapableChannelMessageStore {
    private final Map<String, StreamQueue> queuesByName = new ConcurrentHashMap<>();
    private final Queues queues;
    private final String region;
    private final QueueSettings settings;
    private volatile MessageCodec codec;

    public PenstockChannelMessageStore(Queues queues, MessageCodec codec, String region, QueueSettings settings) {
        this.queues = queues;
        this.codec = codec;
        this.region = region;
        this.settings = settings;
    }

    /** Replaces the codec of the {@code Penstock} bean for this store. */
    public void setCodec(MessageCodec codec) {
        this.codec = Objects.requireNonNull(codec, "codec");
    }

    /**
     * Returns an unbounded queue for a {@code QueueChannel} or {@code PriorityChannel}. Unlike a plain
     * {@code MessageGroupQueue}, it sends and receives without a lock, and its receivers block on the daemon.
     */
    public MessageGroupQueue queue(Object groupId) {
        return new LockFreeQueue(groupId);
    }

    @Override
    public boolean isPriorityEnabled() {
        return settings.priorityLevels() > 1;
    }

    @Override
    public MessageGroup addMessageToGroup(Object groupId, Message<?> message) {
        openQueue(groupId).send(message, codec);
        return getMessageGroup(groupId);
    }

    @Override
    public Message<?> pollMessageFromGroup(Object groupId) {
        return openQueue(groupId).poll(codec).map(this::deliver).orElse(null);
    }

    /** Also counts the messages that are being handled or wait for a retry. */
    @Override
    public int messageGroupSize(Object groupId) {
        return openQueue(groupId).size();
    }

    @Override
    public MessageGroup getMessageGroup(Object groupId) {
        return new LazyGroup(
                () -> groupId, System.currentTimeMillis(), false, new QueueSource(openQueue(groupId), codec));
    }

    @Override
    public void removeMessageGroup(Object groupId) {
        openQueue(groupId).clear();
    }

    /** Counts the queues of the region that are not empty. Scans the keyspace. */
    public int getMessageGroupCount() {
        return (int) listQueueSizes().filter(size -> size > 0).count();
    }

    /** Counts the messages in all queues of the region. Scans the keyspace. */
    public int getMessageCountForAllMessageGroups() {
        return listQueueSizes().sum();
    }

    private IntStream listQueueSizes() {
        return queues.listQueueNames(region).stream().mapToInt(this::messageGroupSize);
    }

    private Message<?> deliver(StreamQueue.Delivery delivery) {
        return ReceiveScope.deliver(delivery.message(), delivery.acknowledgment());
    }

    private StreamQueue openQueue(Object groupId) {
        Objects.requireNonNull(groupId, "groupId");
        String queueName = groupId instanceof String name
                ? name
                : UUIDConverter.getUUID(groupId).toString();
        return queuesByName.computeIfAbsent(
                queueName, _ -> queues.open(Queues.toRegionPrefix(region) + queueName, settings));
    }

    private record QueueSource(StreamQueue queue, MessageCodec codec) implements LazyGroup.Source {
        @Override
        public int size() {
            return queue.size();
        }

        @Override
        public int getSequenceSize() {
            return 0;
        }

        @Override
        public Stream<Message<?>> stream(int pageSize) {
            return queue.browse(codec, pageSize);
        }
    }

    /** Each operation is atomic on the daemon, so concurrent calls need no lock and share disk syncs. */
    private final class LockFreeQueue extends MessageGroupQueue {
        private final StreamQueue streamQueue;

        LockFreeQueue(Object groupId) {
            super(PenstockChannelMessageStore.this, groupId);
            this.streamQueue = openQueue(groupId);
        }

        @Override
        public boolean offer(Message<?> message) {
            streamQueue.send(message, codec);
            return true;
        }

        @Override
        public boolean offer(Message<?> message, long timeout, TimeUnit unit) {
            return offer(message);
        }

        @Override
        public void put(Message<?> message) {
            offer(message);
        }

        @Override
        public Message<?> poll() {
            return streamQueue
                    .poll(codec)
                    .map(PenstockChannelMessageStore.this::deliver)
                    .orElse(null);
        }

        @Override
        public Message<?> poll(long timeout, TimeUnit unit) throws InterruptedException {
            return streamQueue
                    .poll(codec, unit.toNanos(timeout))
                    .map(PenstockChannelMessageStore.this::deliver)
                    .orElse(null);
        }

        @Override
        public Message<?> take() throws InterruptedException {
            return poll(Long.MAX_VALUE, TimeUnit.NANOSECONDS);
        }
    }
}
