package penstock.spring.store;

import java.util.AbstractCollection;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Spliterator;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.integration.StaticMessageHeaderAccessor;
import org.springframework.integration.store.SimpleMessageGroup;
import org.springframework.messaging.Message;
import penstock.spring.wire.Pages;

/**
 * A group that reads its messages on demand. Each caller gets its own copy.
 *
 * <p>Iterating loads and caches all messages, so they outlive the stored group. Streaming caches nothing.
 */
public final class LazyGroup extends SimpleMessageGroup {
    /** Where the messages come from. */
    public interface Source {
        int size();

        /** Returns the sequence size of the first message, or 0 if that message must be read to find it. */
        int getSequenceSize();

        Stream<Message<?>> stream(int pageSize);
    }

    private final Supplier<Object> groupId;
    private final LazyMessages messages;

    /** @param groupId is called only when the id is needed, which may take a read */
    public LazyGroup(Supplier<Object> groupId, long timestamp, boolean complete, Source source) {
        this(new LazyMessages(source), groupId, timestamp, complete);
    }

    private LazyGroup(LazyMessages messages, Supplier<Object> groupId, long timestamp, boolean complete) {
        super(messages, null, groupId, timestamp, complete, true);
        this.groupId = groupId;
        this.messages = messages;
    }

    @Override
    public Object getGroupId() {
        return groupId.get();
    }

    @Override
    public Message<?> getOne() {
        return messages.getFirst();
    }

    @Override
    public int getSequenceSize() {
        if (size() == 0) {
            return 0;
        }
        if (messages.source.getSequenceSize() > 0) {
            return messages.source.getSequenceSize();
        }
        Message<?> first = getOne();
        return first == null ? 0 : StaticMessageHeaderAccessor.getSequenceSize(first);
    }

    @Override
    public boolean containsSequence(Integer sequence) {
        return messages.loadAll().stream()
                .anyMatch(message -> StaticMessageHeaderAccessor.getSequenceNumber(message) == sequence);
    }

    @Override
    public String toString() {
        return "LazyGroup{groupId=" + getGroupId() + ", timestamp=" + getTimestamp() + "}";
    }

    private static final class LazyMessages extends AbstractCollection<Message<?>> {
        private final Source source;
        private final AtomicReference<List<Message<?>>> loaded = new AtomicReference<>();
        private volatile Message<?> first;

        LazyMessages(Source source) {
            this.source = source;
        }

        List<Message<?>> loadAll() {
            if (loaded.get() == null) {
                loaded.compareAndSet(null, stream().collect(Collectors.toCollection(ArrayList::new)));
            }
            return loaded.get();
        }

        Message<?> getFirst() {
            if (loaded.get() != null) {
                return stream().findFirst().orElse(null);
            }
            if (first == null) {
                first = source.stream(1).findFirst().orElse(null);
            }
            return first;
        }

        @Override
        public int size() {
            return loaded.get() == null ? source.size() : loaded.get().size();
        }

        @Override
        public Iterator<Message<?>> iterator() {
            return loadAll().iterator();
        }

        @Override
        public Stream<Message<?>> stream() {
            return loaded.get() == null ? source.stream(Pages.MAX_ITEMS) : loaded.get().stream();
        }

        @Override
        public Spliterator<Message<?>> spliterator() {
            return stream().spliterator();
        }

        @Override
        public boolean add(Message<?> message) {
            return !loadAll().contains(message) && loadAll().add(message);
        }

        @Override
        public void clear() {
            loaded.set(new ArrayList<>());
        }
    }
}
