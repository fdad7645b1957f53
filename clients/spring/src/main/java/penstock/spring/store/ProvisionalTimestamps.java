package penstock.spring.store;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;

/**
 * The timestamps that transactions in this JVM reported for their groups, before the daemon assigned its own on commit.
 *
 * <p>Spring schedules a group's timeout right after an add, and runs it only if the group's two timestamps are
 * unchanged. So a group keeps reporting the provisional timestamps until its next write.
 */
final class ProvisionalTimestamps {
    /** Above this many entries, each transaction revalidates the two oldest, whose groups another JVM may have ended. */
    private static final int EVICTION_THRESHOLD = 10_000;

    private final Function<UUID, GroupHeader> headerReader;
    private final Map<UUID, Entry> entries = Collections.synchronizedMap(new LinkedHashMap<>(16, 0.75f, true));

    ProvisionalTimestamps(Function<UUID, GroupHeader> headerReader) {
        this.headerReader = headerReader;
    }

    private record Entry(long version, long created, long modified) {}

    /** Reads a header, and evicts the group's entry if its version is stale. */
    GroupHeader readHeader(UUID group) {
        // Looked up first: an entry that is added during the read is newer than the header.
        Entry entryBeforeRead = entries.get(group);
        GroupHeader header = headerReader.apply(group);
        if (entryBeforeRead != null && entryBeforeRead.version() != header.version()) {
            entries.remove(group, entryBeforeRead);
        }
        return applyTo(header);
    }

    GroupHeader applyTo(GroupHeader header) {
        Entry entry = entries.get(header.group());
        return entry != null && entry.version() == header.version()
                ? header.withTimes(entry.created(), entry.modified())
                : header;
    }

    /** Only an incomplete group with messages can time out, so no other needs an entry. */
    void retainTimestamps(GroupHeader committed, long created, long modified) {
        if (committed.size() > 0 && !committed.complete()) {
            entries.put(committed.group(), new Entry(committed.version(), created, modified));
        } else {
            entries.remove(committed.group());
        }
    }

    /** Call before a transaction that may add an entry. */
    void evictStaleEntries() {
        List<UUID> oldestGroups;
        synchronized (entries) {
            oldestGroups = entries.size() > EVICTION_THRESHOLD
                    ? entries.keySet().stream().limit(2).toList()
                    : List.of();
        }
        oldestGroups.forEach(this::readHeader);
    }
}
