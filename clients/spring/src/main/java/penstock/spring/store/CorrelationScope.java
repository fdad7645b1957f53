package penstock.spring.store;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.UUID;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.OptimisticLockingFailureException;
import penstock.spring.delivery.HandlingScope;
import penstock.spring.transaction.RetryQueue;
import penstock.spring.transaction.Transaction;
import penstock.spring.wire.Command;

/**
 * One step of an aggregator or resequencer on one group: an add, or a forced release.
 *
 * <p>Spring clears a released group in a {@code finally} block. This scope defers those writes, and applies them only if
 * the step succeeds. If it fails, its add is undone too, so a retry finds the group as it was.
 */
public final class CorrelationScope {
    private final Region region;
    private final RetryQueue retryQueue;
    private final CorrelationScope parent;
    private final Transaction transaction;
    private final HandlingScope handlingScope;
    private final List<GroupChange> deferredChanges = new ArrayList<>();

    /** Null until the first add, unless the step is a forced release. */
    private Object groupId;

    private UUID group;
    private GroupHeader initialHeader;
    private GroupHeader latestHeader;
    private UUID addedId;
    private boolean conditionChanged;
    private HeaderSource headerSource = HeaderSource.READ;

    /** Where {@link #initialHeader} comes from. */
    private enum HeaderSource {
        READ,
        /** The next read may use {@link RecentHeaders}. */
        RECENT_IF_PRESENT,
        RECENT,
        /** The recent header was stale, and the group has been read again. */
        READ_AFTER_CONFLICT
    }

    private CorrelationScope(Region region) {
        this.region = region;
        this.retryQueue = region.transactions.getRetryQueue();
        this.parent = region.correlationScope.get();
        this.transaction = region.transactions.findCurrent().orElse(null);
        this.handlingScope = HandlingScope.open();
        region.correlationScope.set(this);
    }

    public static CorrelationScope openForAdd(PenstockMessageStore store) {
        return new CorrelationScope(store.region);
    }

    public static CorrelationScope openForRelease(PenstockMessageStore store, Object groupId) {
        UUID group = GroupIds.toUuid(groupId);
        CorrelationScope scope = new CorrelationScope(store.region);
        scope.groupId = groupId;
        scope.group = group;
        store.region.recentHeaders.remove(group);
        return scope;
    }

    /**
     * Lets the next read of a header in the current step be answered from {@link RecentHeaders}. The caller guarantees
     * that the header decides only whether the group is complete, and that an add follows if it is not.
     */
    public static void allowRecentHeader(PenstockMessageStore store) {
        CorrelationScope scope = store.region.correlationScope.get();
        if (scope != null && scope.group == null && !store.region.isInTransaction()) {
            scope.headerSource = HeaderSource.RECENT_IF_PRESENT;
        }
    }

    /** Whether the step failed, with no change, because its recent header missed that the group is complete. */
    public boolean needsRetry() {
        return headerSource == HeaderSource.READ_AFTER_CONFLICT && initialHeader.complete();
    }

    /** Returns the id of the group, or null if the step ended before it added a message. */
    public Object getGroupId() {
        return groupId;
    }

    public void commit() {
        region.correlationScope.set(parent);
        if (transaction == null && addedId != null && deferredChanges.isEmpty()) {
            HandlingScope.addUndoAction(this::undoStoredAdd);
            // After a conflict, another JVM is probably adding to the group too.
            if (headerSource != HeaderSource.READ_AFTER_CONFLICT && !latestHeader.complete() && !conditionChanged) {
                region.recentHeaders.put(latestHeader);
            }
        }
        handlingScope.close(true);
        if (transaction != null) {
            deferredChanges.forEach(change -> change.applyTo(region.groups.getCurrentView(), group));
        } else if (!deferredChanges.isEmpty()) {
            // The retry is conditional: if the first attempt was applied, the group's name may be in use again.
            OptionalLong version =
                    latestHeader == null ? OptionalLong.empty() : OptionalLong.of(latestHeader.version());
            retryQueue.runOrEnqueue(
                    "clear the released group " + group,
                    () -> writeDeferredChanges(OptionalLong.empty()),
                    () -> writeDeferredChanges(version));
        }
    }

    public void rollBack(Throwable failure) {
        region.correlationScope.set(parent);
        handlingScope.close(false);
        if (addedId == null) {
            return;
        }
        if (transaction == null) {
            undoStoredAdd();
            return;
        }
        try {
            // The application may catch the exception and commit.
            undoAdd(region.groups.getCurrentView());
        } catch (DataAccessException e) {
            failure.addSuppressed(e);
        }
    }

    Optional<GroupHeader> takeRecentHeader(UUID requestedGroup) {
        if (headerSource != HeaderSource.RECENT_IF_PRESENT) {
            return Optional.empty();
        }
        Optional<GroupHeader> header = region.recentHeaders.remove(requestedGroup);
        headerSource = header.isPresent() ? HeaderSource.RECENT : HeaderSource.READ;
        return header;
    }

    void recordHeader(GroupHeader header) {
        if (group == null) {
            initialHeader = header;
        } else if (isInScope(header.group())) {
            latestHeader = header;
        }
    }

    /** Call before the add, whose reply may be lost. Returns false if it is not the add of this step. */
    boolean beginAdd(Object newGroupId, UUID newGroup, UUID messageId) {
        if (group != null || initialHeader == null || !initialHeader.group().equals(newGroup)) {
            return false;
        }
        groupId = newGroupId;
        group = newGroup;
        addedId = messageId;
        return true;
    }

    /** Makes the add that {@link #beginAdd} has announced. */
    Groups.AddResult add(Groups view, Member member) {
        if (headerSource == HeaderSource.RECENT) {
            Optional<Groups.AddResult> result = region.groups.tryAddMember(initialHeader, member);
            if (result.isPresent()) {
                return endAdd(result.get());
            }
            addedId = null;
            initialHeader = view.readHeader(group);
            headerSource = HeaderSource.READ_AFTER_CONFLICT;
            if (initialHeader.complete()) {
                throw new OptimisticLockingFailureException("Another writer has completed the group " + groupId);
            }
            addedId = member.id();
        }
        return endAdd(view.addMember(group, member));
    }

    private Groups.AddResult endAdd(Groups.AddResult result) {
        latestHeader = result.header();
        if (!result.isNew()) {
            addedId = null;
        }
        return result;
    }

    /** Returns false if the caller must apply {@code change} now. */
    boolean tryDefer(UUID changedGroup, GroupChange change) {
        if (!isInScope(changedGroup)) {
            return false;
        }
        if (change instanceof HeaderUpdate.Condition) {
            // Spring reads the condition back before it decides on the release.
            conditionChanged = true;
            return false;
        }
        if (change instanceof GroupChange.DeleteGroup) {
            deferredChanges.clear();
        }
        deferredChanges.add(change);
        return true;
    }

    /** A transaction that begins inside the scope, as from {@code forceReleaseAdvice}, buffers its own writes. */
    private boolean isInScope(UUID otherGroup) {
        return otherGroup.equals(group) && region.transactions.findCurrent().orElse(null) == transaction;
    }

    private void writeDeferredChanges(OptionalLong version) {
        List<Command> commands = deferredChanges.stream()
                .map(change -> change.toCommand(region.groups.commands, group, version))
                .toList();
        region.connections.executeAtomically(commands);
    }

    private void undoStoredAdd() {
        retryQueue.runOrEnqueue("remove the message " + addedId + " after a failure", () -> undoAdd(region.groups));
    }

    private void undoAdd(Groups groups) {
        if (groups.removeMembers(group, List.of(addedId)) == 0) {
            return;
        }
        if (conditionChanged) {
            groups.updateHeader(group, new HeaderUpdate.Condition(initialHeader.condition()));
        }
        if (!initialHeader.exists()) {
            groups.deleteIfUnused(group);
        }
    }
}
