package penstock.spring.store;

import java.util.List;
import java.util.OptionalLong;
import java.util.UUID;
import penstock.spring.lock.LockLease;

/**
 * One attempt of a delayer to send a message. Spring removes the message before it sends it. During this attempt the
 * message stays stored instead, under a lock that keeps the delayers of other JVMs from sending it too.
 */
public final class DelayedRelease implements AutoCloseable {
    public enum Status {
        ACQUIRED,
        LOCKED_BY_ANOTHER,
        ALREADY_RELEASED
    }

    private final Region region;
    private final UUID group;
    private final UUID messageId;
    private final LockLease lock;
    private boolean locked;
    private boolean handled;

    public DelayedRelease(PenstockMessageStore store, Object groupId, UUID messageId) {
        this.region = store.region;
        this.group = GroupIds.toUuid(groupId);
        this.messageId = messageId;
        this.lock = region.createMessageLock(group, messageId, store.getLease());
    }

    /** Calls {@code listener} if a delayed message may have been stored by a commit whose reply was lost. */
    public static void addUnconfirmedCommitListener(PenstockMessageStore store, Runnable listener) {
        store.region.unconfirmedCommitListeners.add(listener);
    }

    public static void removeUnconfirmedCommitListener(PenstockMessageStore store, Runnable listener) {
        store.region.unconfirmedCommitListeners.remove(listener);
    }

    public Status tryAcquire() {
        locked = lock.tryAcquire();
        if (!locked) {
            return Status.LOCKED_BY_ANOTHER;
        }
        if (region.groups.readMember(group, messageId).isEmpty()) {
            return Status.ALREADY_RELEASED;
        }
        region.delayedRelease.set(this);
        return Status.ACQUIRED;
    }

    /** The next handler or the error channel accepted the message, so {@link #close} removes it. */
    public void markHandled() {
        handled = true;
    }

    @Override
    public void close() {
        region.delayedRelease.remove();
        if (!locked) {
            return;
        }
        if (handled) {
            lock.releaseAfter(region.groups.commands.createRemove(group, List.of(messageId), OptionalLong.empty()));
        } else {
            lock.release();
        }
    }

    boolean isReleaseOf(UUID otherGroup, UUID otherMessageId) {
        return group.equals(otherGroup) && messageId.equals(otherMessageId);
    }
}
