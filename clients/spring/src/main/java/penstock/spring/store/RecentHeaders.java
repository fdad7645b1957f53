package penstock.spring.store;

import java.util.LinkedHashMap;
import java.util.Optional;
import java.util.SequencedMap;
import java.util.UUID;

/**
 * The headers of the groups that an aggregator in this JVM added to last. The next add to one of them skips the read of
 * its header, which halves the round trips. A header may be stale, so that add is conditional on its version.
 */
final class RecentHeaders {
    private static final int MAX_GROUPS = 10_000;

    private final SequencedMap<UUID, GroupHeader> headers = new LinkedHashMap<>();

    synchronized void put(GroupHeader header) {
        headers.put(header.group(), header);
        if (headers.size() > MAX_GROUPS) {
            headers.pollFirstEntry();
        }
    }

    synchronized Optional<GroupHeader> remove(UUID group) {
        return Optional.ofNullable(headers.remove(group));
    }
}
