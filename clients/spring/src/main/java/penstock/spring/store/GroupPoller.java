package penstock.spring.store;

import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.UUID;
import org.springframework.dao.CannotAcquireLockException;
import org.springframework.messaging.Message;
import org.springframework.messaging.converter.MessageConversionException;
import penstock.spring.codec.MessageCodec;
import penstock.spring.delivery.ReceiveScope;
import penstock.spring.lock.LockLease;
import penstock.spring.transaction.Transaction;
import penstock.spring.wire.Command;
import penstock.spring.wire.Uninterruptible;

/**
 * Takes single messages from a group, each exactly once. A lock on the message is equivalent to a database row lock,
 * so concurrent adds and other consumers cause no conflict.
 */
record GroupPoller(Region region, UUID group, Duration lease) {
    /** Usually the first message is unlocked, or the first few are locked by other consumers. */
    private static final int PAGE_SIZE = 4;

    /** Delivers the first message that is not locked, like {@code SELECT ... FOR UPDATE SKIP LOCKED}. */
    Message<?> poll(MessageCodec codec) {
        Iterator<Member> members =
                region.groups.getCurrentView().streamMembers(group, PAGE_SIZE).iterator();
        while (members.hasNext()) {
            Member member = members.next();
            LockLease lock = region.createMessageLock(group, member.id(), lease);
            if (lock.tryAcquire()) {
                Message<?> message = deliverLocked(member, lock, codec);
                if (message != null) {
                    return message;
                }
            }
        }
        return null;
    }

    /** Waits for any other transaction that removes the message, so that only one of them returns true. */
    boolean removeInTransaction(Transaction transaction, UUID messageId) {
        if (region.groups.getCurrentView().readMember(group, messageId).isEmpty()) {
            return false;
        }
        LockLease lock = region.createMessageLock(group, messageId, lease);
        // Twice the lease outlasts the lock of a dead JVM.
        Duration timeout = lease.multipliedBy(2);
        if (!Uninterruptible.call(() -> lock.tryAcquire(timeout.toNanos()))) {
            throw new CannotAcquireLockException(
                    "Waited " + timeout + " for another transaction that removes the message " + messageId);
        }
        transaction.addWriteCallback(_ -> lock.release());
        return region.groups.getCurrentView().removeMembers(group, List.of(messageId)) > 0;
    }

    /** Returns null if another consumer removed the message after it was listed. */
    private Message<?> deliverLocked(Member member, LockLease lock, MessageCodec codec) {
        Message<?> message;
        try {
            message = member.decode(codec);
        } catch (RuntimeException e) {
            // The lock keeps it from blocking the queue for one lease.
            lock.stopRenewing();
            throw new MessageConversionException(
                    "Cannot decode the message " + member.id() + ", which stays stored", e);
        }
        Optional<Transaction> transaction = region.transactions.findCurrent();
        List<UUID> ids = List.of(member.id());
        if (transaction.isPresent()) {
            transaction.get().addWriteCallback(_ -> lock.release());
            return region.groups.getCurrentView().removeMembers(group, ids) == 0
                    ? null
                    : ReceiveScope.deliver(message, new MemberAcknowledgment(lock, null));
        }
        boolean isStored = false;
        try {
            isStored = region.groups.readMember(group, member.id()).isPresent();
        } finally {
            if (!isStored) {
                lock.release();
            }
        }
        Command remove = region.groups.commands.createRemove(group, ids, OptionalLong.empty());
        return isStored ? ReceiveScope.deliver(message, new MemberAcknowledgment(lock, remove)) : null;
    }
}
