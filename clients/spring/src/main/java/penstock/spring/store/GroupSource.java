package penstock.spring.store;

import java.util.Iterator;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.function.Consumer;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;
import org.springframework.dao.ConcurrencyFailureException;
import org.springframework.messaging.Message;
import penstock.spring.codec.MessageCodec;

/**
 * Reads the messages of a group whose header was read earlier.
 *
 * <p>A stream reads its first page when it is created, so a group of one page survives its removal. If the group is
 * removed before a later page is read, the stream throws rather than end early.
 */
record GroupSource(StoredGroups groups, GroupHeader header, MessageCodec codec) implements LazyGroup.Source {
    @Override
    public int size() {
        return header.size();
    }

    @Override
    public int getSequenceSize() {
        return header.sequenceSize();
    }

    @Override
    public Stream<Message<?>> stream(int pageSize) {
        return header.size() == 0 ? Stream.empty() : createStream(openIterator(pageSize));
    }

    /** Like {@link #stream}, for a caller that has not seen the header: a group that is gone by now is just empty. */
    Stream<Message<?>> streamIfPresent(int pageSize) {
        Iterator<Member> members = openIterator(pageSize);
        return members.hasNext() ? createStream(members) : Stream.empty();
    }

    private Iterator<Member> openIterator(int pageSize) {
        Iterator<Member> members =
                groups.getCurrentView().streamMembers(header.group(), pageSize).iterator();
        // Reads the first page.
        members.hasNext();
        return members;
    }

    private Stream<Message<?>> createStream(Iterator<Member> members) {
        var spliterator = new Spliterators.AbstractSpliterator<Message<?>>(Long.MAX_VALUE, Spliterator.ORDERED) {
            private int readCount;

            @Override
            public boolean tryAdvance(Consumer<? super Message<?>> action) {
                if (!members.hasNext()) {
                    verifyNotRemoved(readCount);
                    return false;
                }
                readCount++;
                action.accept(members.next().decode(codec));
                return true;
            }
        };
        return StreamSupport.stream(spliterator, false);
    }

    /** Fewer messages are no error in a group that still exists, such as a delayer's or a queue's. */
    private void verifyNotRemoved(int readCount) {
        if (readCount >= header.size()) {
            return;
        }
        GroupHeader current = groups.getCurrentView().readHeader(header.group());
        boolean isRemoved = !current.exists() || current.created() != header.created();
        if (isRemoved || (current.complete() && current.size() == 0)) {
            throw new ConcurrencyFailureException("The group " + header.group() + " was removed or released after "
                    + readCount + " of its " + header.size() + " messages had been read. Consume streamMessages() "
                    + "before the release returns, or iterate over getMessages() to load the messages");
        }
    }
}
