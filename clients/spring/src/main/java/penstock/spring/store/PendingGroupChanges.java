package penstock.spring.store;

import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.OptionalLong;
import java.util.Set;
import java.util.UUID;

/** The uncommitted changes of one transaction to one group, an overlay on the stored group. */
final class PendingGroupChanges {
    /** The header that the transaction read before its first write. */
    GroupHeader watchedHeader;

    /** True if the transaction deleted the stored group, so that only these changes apply. */
    boolean replacesStored;

    final Map<UUID, Member> added = new LinkedHashMap<>();

    /** The ids of the stored members that were removed. */
    final Set<UUID> removed = new HashSet<>();

    private boolean written;
    private boolean complete;
    private HeaderUpdate.LastSequence lastSequence;
    private HeaderUpdate.Condition condition;

    /** When the transaction first and last changed the group, or 0. */
    private long firstChangeMillis;

    private long lastChangeMillis;

    PendingGroupChanges copy() {
        PendingGroupChanges copy = new PendingGroupChanges();
        copy.watchedHeader = watchedHeader;
        copy.replacesStored = replacesStored;
        copy.added.putAll(added);
        copy.removed.addAll(removed);
        copy.written = written;
        copy.complete = complete;
        copy.lastSequence = lastSequence;
        copy.condition = condition;
        copy.firstChangeMillis = firstChangeMillis;
        copy.lastChangeMillis = lastChangeMillis;
        return copy;
    }

    /** Returns the version on which a write is conditional. Only the first write of a transaction carries it. */
    OptionalLong recordWrite() {
        boolean isConditional = !written && watchedHeader != null;
        written = true;
        return isConditional ? OptionalLong.of(watchedHeader.version()) : OptionalLong.empty();
    }

    boolean isWritten() {
        return written;
    }

    void updateModifiedTime() {
        lastChangeMillis = System.currentTimeMillis();
        if (firstChangeMillis == 0) {
            firstChangeMillis = lastChangeMillis;
        }
    }

    void updateHeader(HeaderUpdate update) {
        if (update instanceof HeaderUpdate.Condition newCondition) {
            condition = newCondition;
            if (firstChangeMillis == 0) {
                firstChangeMillis = System.currentTimeMillis();
            }
            return;
        }
        if (update instanceof HeaderUpdate.LastSequence newSequence) {
            lastSequence = newSequence;
        } else {
            complete = true;
        }
        updateModifiedTime();
    }

    void deleteGroup() {
        replacesStored = true;
        added.clear();
        removed.clear();
        complete = false;
        lastSequence = null;
        condition = null;
        firstChangeMillis = 0;
        lastChangeMillis = 0;
    }

    boolean overridesMember(UUID storedId) {
        return replacesStored || removed.contains(storedId) || added.containsKey(storedId);
    }

    GroupHeader applyTo(GroupHeader stored) {
        GroupHeader base = replacesStored ? GroupHeader.createAbsent(stored.group()) : stored;
        long created = base.exists() ? base.created() : firstChangeMillis;
        return new GroupHeader(
                base.group(),
                Math.max(0, base.size() - removed.size()) + added.size(),
                base.sequenceSize(),
                complete || base.complete(),
                created,
                Math.max(created, lastChangeMillis == 0 ? base.modified() : lastChangeMillis),
                lastSequence == null ? base.lastSequence() : lastSequence.number(),
                condition == null ? base.condition() : condition.text(),
                base.version());
    }
}
