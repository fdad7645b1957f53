package penstock.spring.store;

import java.util.Map;
import java.util.UUID;
import penstock.spring.wire.Reply;

/**
 * The metadata of a group.
 *
 * @param sequenceSize that of the group's first message, or 0 if it is not known
 * @param version changes with each write, and is 0 for an absent group
 */
record GroupHeader(
        UUID group,
        int size,
        int sequenceSize,
        boolean complete,
        long created,
        long modified,
        int lastSequence,
        String condition,
        long version) {

    static GroupHeader createAbsent(UUID group) {
        return new GroupHeader(group, 0, 0, false, 0, 0, 0, null, 0);
    }

    static GroupHeader parse(Reply reply) {
        Map<String, Reply> fields = reply.asMap();
        return new GroupHeader(
                UUID.fromString(fields.get("group").asString()),
                Math.toIntExact(fields.get("size").asLong()),
                fields.get("expected").isNull()
                        ? 0
                        : (int) fields.get("expected").asLong(),
                fields.get("complete").asLong() != 0,
                fields.get("created").asLong(),
                fields.get("modified").asLong(),
                (int) fields.get("last-sequence").asLong(),
                fields.get("condition").asString(),
                fields.get("version").asLong());
    }

    boolean exists() {
        return created != 0;
    }

    boolean isUnused() {
        return exists() && size == 0 && !complete && lastSequence == 0;
    }

    GroupHeader withTimes(long created, long modified) {
        return new GroupHeader(
                group, size, sequenceSize, complete, created, modified, lastSequence, condition, version);
    }
}
