package penstock.spring.wire;

import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/** Converts a cursor-based read into a stream that holds one page at a time. */
public final class Pages {
    /** The maximum number of items that one command reads or removes. */
    public static final int MAX_ITEMS = 1000;

    private Pages() {}

    /** @param next the cursor of the next page, or null after the last */
    public record Page<T, C>(List<T> items, C next) {}

    /** Reads lazily, and keeps no state on the server. */
    public static <T, C> Stream<T> stream(C initialCursor, Function<C, Page<T, C>> pageReader) {
        var spliterator = new Spliterators.AbstractSpliterator<T>(Long.MAX_VALUE, Spliterator.ORDERED) {
            private Iterator<T> items = Collections.emptyIterator();
            private C cursor = initialCursor;

            @Override
            public boolean tryAdvance(Consumer<? super T> action) {
                while (!items.hasNext()) {
                    if (cursor == null) {
                        return false;
                    }
                    Page<T, C> page = pageReader.apply(cursor);
                    items = page.items().iterator();
                    cursor = page.next();
                }
                action.accept(items.next());
                return true;
            }
        };
        return StreamSupport.stream(spliterator, false);
    }
}
