package penstock.spring.transaction;

import java.time.Duration;
import java.util.UUID;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Reply;

/**
 * A message group that makes a MULTI idempotent: the MULTI deletes it on condition of its version, so a second attempt
 * is a conflict. Creating it also proves that the daemon accepts writes.
 */
record CommitMarker(ConnectionManager connections, UUID id, long version) {
    private static final String KEY = "spring:commits";

    /** The daemon drops the marker of a JVM that crashed. This must exceed any outage that a JVM waits out. */
    private static final Duration TIME_TO_LIVE = Duration.ofDays(30);

    static CommitMarker create(ConnectionManager connections) {
        UUID id = UUID.randomUUID();
        Reply reply = connections.execute(
                new Command("MG.ADD", KEY, id, id, "DUE", TIME_TO_LIVE.toMillis(), "DROP", "FIELDS", "prepared", 1));
        return new CommitMarker(
                connections, id, reply.get(1).asMap().get("version").asLong());
    }

    Command createDeleteCommand() {
        return new Command("MG.DEL", KEY, id, "GROUP", "IF", version);
    }

    /** Returns whether the marker still existed. */
    boolean delete() {
        return connections
                        .execute(new Command("MG.DEL", KEY, id, "GROUP"))
                        .get(0)
                        .asLong()
                > 0;
    }
}
