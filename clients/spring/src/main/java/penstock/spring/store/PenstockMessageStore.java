package penstock.spring.store;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.Gatherers;
import java.util.stream.Stream;
import org.springframework.dao.DataAccessException;
import org.springframework.integration.handler.DelayHandler;
import org.springframework.integration.store.MessageGroup;
import org.springframework.integration.store.MessageGroupFactory;
import org.springframework.integration.store.MessageGroupMetadata;
import org.springframework.integration.store.MessageGroupStore;
import org.springframework.integration.store.MessageMetadata;
import org.springframework.integration.store.MessageStore;
import org.springframework.integration.store.SimpleMessageGroupFactory;
import org.springframework.jmx.export.annotation.ManagedAttribute;
import org.springframework.jmx.export.annotation.ManagedOperation;
import org.springframework.jmx.export.annotation.ManagedResource;
import org.springframework.messaging.Message;
import org.springframework.util.function.SingletonSupplier;
import penstock.spring.codec.MessageCodec;
import penstock.spring.delivery.HandlingScope;
import penstock.spring.transaction.RetryQueue;
import penstock.spring.transaction.Transaction;
import penstock.spring.wire.Lease;
import penstock.spring.wire.Pages;
import penstock.spring.wire.UnreachableException;

/**
 * The store of an aggregator, resequencer, delayer or claim check.
 *
 * <p>It takes no lock in the JVM, since each operation is atomic on the daemon. In a transaction, every read shows that
 * transaction's writes.
 */
@ManagedResource
public final class PenstockMessageStore implements MessageStore, MessageGroupStore, Iterable<MessageGroup> {
    private static final int MAX_SUPPRESSED_FAILURES = 10;

    final Region region;

    private final StoredGroups groups;
    private final StoredGroups claimChecks;
    private final RetryQueue retryQueue;
    private final AtomicBoolean expiryPostponed = new AtomicBoolean();
    private volatile MessageCodec codec;
    private volatile MessageGroupFactory groupFactory = new SimpleMessageGroupFactory();
    private volatile boolean lazy = true;
    private volatile StoredGroups.Age expiryAge = StoredGroups.Age.CREATED;
    private volatile Duration lease = Lease.DEFAULT_DURATION;

    public PenstockMessageStore(Region region, MessageCodec codec) {
        this.region = region;
        this.groups = region.groups;
        this.claimChecks = region.claimChecks;
        this.retryQueue = region.transactions.getRetryQueue();
        this.codec = codec;
    }

    /** Replaces the codec of the {@code Penstock} bean for this store. */
    public void setCodec(MessageCodec codec) {
        this.codec = Objects.requireNonNull(codec, "codec");
    }

    /** With false, each group comes with all its messages, from the {@link #setMessageGroupFactory factory}. */
    public void setLazyLoadMessageGroups(boolean lazy) {
        this.lazy = lazy;
    }

    /** Chooses the collection of a group's messages when lazy loading is off, as in Spring's own stores. */
    public void setMessageGroupFactory(MessageGroupFactory factory) {
        this.groupFactory = Objects.requireNonNull(factory, "factory");
    }

    /** With true, a group's age for expiry counts from its last change rather than its creation. */
    public void setTimeoutOnIdle(boolean onIdle) {
        expiryAge = onIdle ? StoredGroups.Age.MODIFIED : StoredGroups.Age.CREATED;
    }

    /** Sets how long a message stays locked after the JVM that polled it, or released it from a delayer, has died. */
    public void setLease(Duration lease) {
        this.lease = Lease.validateDuration(lease);
    }

    public Duration getLease() {
        return lease;
    }

    public void setExpiryCallbacks(Collection<MessageGroupStore.MessageGroupCallback> expiryCallbacks) {
        expiryCallbacks.forEach(this::registerMessageGroupExpiryCallback);
    }

    @Override
    @SuppressWarnings("unchecked") // The first copy has the same id, and so is taken to be the same message.
    public <T> Message<T> addMessage(Message<T> message) {
        UUID id = Member.requireId(message);
        if (claimChecks
                .getCurrentView()
                .addMember(id, Member.encode(message, id, codec))
                .isNew()) {
            return message;
        }
        return Objects.requireNonNullElse(
                (Message<T>) decode(claimChecks.getCurrentView().readMember(id, id)), message);
    }

    /** Finds a claim check directly. Finding a member of a group, or nothing, takes time in proportion to the groups. */
    @Override
    public Message<?> getMessage(UUID id) {
        return decode(claimChecks
                .getCurrentView()
                .readMember(id, id)
                .or(() -> groups.getCurrentView().findMember(id)));
    }

    @Override
    public MessageMetadata getMessageMetadata(UUID id) {
        GroupHeader header = claimChecks.getCurrentView().readHeader(id);
        if (header.exists()) {
            return createMetadata(id, header.created());
        }
        // The daemon records no time for a member of a group.
        Message<?> member = decode(groups.getCurrentView().findMember(id));
        return member == null
                ? null
                : createMetadata(
                        id, Objects.requireNonNullElse(member.getHeaders().getTimestamp(), 0L));
    }

    /** Removes a claim check, never a member of a group. It is restored if the message being handled is retried. */
    @Override
    public Message<?> removeMessage(UUID id) {
        // Decoded first, so that a message that cannot be decoded stays stored.
        Optional<Member> member = claimChecks.getCurrentView().readMember(id, id);
        Message<?> message = decode(member);
        if (message == null || claimChecks.getCurrentView().takeClaimCheck(id).isEmpty()) {
            return null;
        }
        if (!region.isInTransaction()) {
            HandlingScope.addUndoAction(() -> retryQueue.runOrEnqueue(
                    "restore the message " + id, () -> claimChecks.addMember(id, member.get())));
        }
        return message;
    }

    /** Counts the claim checks and the members of all groups. */
    @Override
    @ManagedAttribute
    public long getMessageCount() {
        return claimChecks.getCurrentView().readTotals().messages()
                + groups.getCurrentView().readTotals().messages();
    }

    @Override
    public MessageGroup getMessageGroup(Object groupId) {
        UUID group = GroupIds.toUuid(groupId);
        Groups view = groups.getCurrentView();
        CorrelationScope scope = region.correlationScope.get();
        Optional<GroupHeader> recentHeader = scope != null && lazy ? scope.takeRecentHeader(group) : Optional.empty();
        GroupHeader header = recentHeader.orElseGet(() -> view.watchHeader(group));
        if (scope != null) {
            scope.recordHeader(header);
        }
        return createGroup(() -> groupId, header);
    }

    @Override
    public int messageGroupSize(Object groupId) {
        return readHeader(groupId).size();
    }

    @Override
    public MessageGroupMetadata getGroupMetadata(Object groupId) {
        GroupHeader header = readHeader(groupId);
        if (!header.exists()) {
            return null;
        }
        MessageGroupMetadata metadata = new MessageGroupMetadata(createGroup(() -> groupId, header));
        metadata.setCondition(header.condition());
        return metadata;
    }

    @Override
    public MessageGroup addMessageToGroup(Object groupId, Message<?> message) {
        UUID group = GroupIds.toUuid(groupId);
        Member member = Member.encode(message, groupId, codec);
        if (message.getPayload() instanceof DelayHandler.DelayedMessageWrapper) {
            return createGroup(() -> groupId, addDelayedMessage(group, member));
        }
        Groups view = groups.getCurrentView();
        CorrelationScope scope = region.correlationScope.get();
        boolean isAddOfScope = scope != null && scope.beginAdd(groupId, group, member.id());
        Groups.AddResult result = isAddOfScope ? scope.add(view, member) : view.addMember(group, member);
        return createGroup(() -> groupId, result.header());
    }

    @Override
    public void addMessagesToGroup(Object groupId, Message<?>... messages) {
        UUID group = GroupIds.toUuid(groupId);
        Arrays.stream(messages)
                .map(message -> Member.encode(message, groupId, codec))
                .gather(Gatherers.windowFixed(Pages.MAX_ITEMS))
                .forEach(batch -> groups.getCurrentView().addMembers(group, batch));
    }

    @Override
    public Message<?> getMessageFromGroup(Object groupId, UUID messageId) {
        return decode(groups.getCurrentView().readMember(GroupIds.toUuid(groupId), messageId));
    }

    @Override
    public Message<?> getOneMessageFromGroup(Object groupId) {
        return decode(groups.getCurrentView()
                .streamMembers(GroupIds.toUuid(groupId), 1)
                .findFirst());
    }

    @Override
    public Collection<Message<?>> getMessagesForGroup(Object groupId) {
        return streamMessagesForGroup(groupId).collect(Collectors.toCollection(ArrayList::new));
    }

    @Override
    public Stream<Message<?>> streamMessagesForGroup(Object groupId) {
        return new GroupSource(groups, readHeader(groupId), codec).streamIfPresent(Pages.MAX_ITEMS);
    }

    /** A message that a consumer endpoint or a transaction polls is removed after it has been handled. */
    @Override
    public Message<?> pollMessageFromGroup(Object groupId) {
        return new GroupPoller(region, GroupIds.toUuid(groupId), lease).poll(codec);
    }

    @Override
    public boolean removeMessageFromGroupById(Object groupId, UUID messageId) {
        UUID group = GroupIds.toUuid(groupId);
        Optional<Transaction> transaction = region.transactions.findCurrent();
        DelayedRelease release = region.delayedRelease.get();
        boolean isLockedForRelease = release != null && release.isReleaseOf(group, messageId);
        if (isLockedForRelease && transaction.isEmpty()) {
            // DelayedRelease removes it after the send.
            return true;
        }
        if (!isLockedForRelease && transaction.isPresent()) {
            return new GroupPoller(region, group, lease).removeInTransaction(transaction.get(), messageId);
        }
        return groups.getCurrentView().removeMembers(group, List.of(messageId)) > 0;
    }

    @Override
    public void removeMessagesFromGroup(Object groupId, Message<?>... messages) {
        removeMessagesFromGroup(groupId, Arrays.asList(messages));
    }

    @Override
    public void removeMessagesFromGroup(Object groupId, Collection<Message<?>> messages) {
        // Iterated, not streamed: a lazy group that was sent downstream must load its messages before their removal.
        List<UUID> ids = new ArrayList<>();
        messages.forEach(message -> ids.add(Member.requireId(message)));
        ids.stream()
                .gather(Gatherers.windowFixed(Pages.MAX_ITEMS))
                .forEach(batch -> applyChange(groupId, new GroupChange.RemoveMembers(batch)));
    }

    @Override
    public void removeMessageGroup(Object groupId) {
        applyChange(groupId, new GroupChange.DeleteGroup());
    }

    @Override
    public void completeGroup(Object groupId) {
        applyChange(groupId, new HeaderUpdate.Complete());
    }

    @Override
    public void setGroupCondition(Object groupId, String condition) {
        applyChange(groupId, new HeaderUpdate.Condition(condition));
    }

    @Override
    public void setLastReleasedSequenceNumberForGroup(Object groupId, int sequenceNumber) {
        applyChange(groupId, new HeaderUpdate.LastSequence(sequenceNumber));
    }

    @Override
    @ManagedAttribute
    public int getMessageGroupCount() {
        return Math.toIntExact(groups.getCurrentView().readTotals().groups());
    }

    @Override
    @ManagedAttribute
    public int getMessageCountForAllMessageGroups() {
        return Math.toIntExact(groups.getCurrentView().readTotals().messages());
    }

    /**
     * Returns the groups, oldest first. A group that has messages reports its original id if that is a string or a
     * primitive wrapper. Any other group reports the UUID of its id, which every method accepts in its place.
     */
    @Override
    public Iterator<MessageGroup> iterator() {
        return groups.getCurrentView()
                .listOlderThan(StoredGroups.Age.CREATED, 0)
                .map(header -> createListedGroup(groups.provisionalTimestamps.applyTo(header)))
                .iterator();
    }

    @Override
    public void registerMessageGroupExpiryCallback(MessageGroupStore.MessageGroupCallback callback) {
        region.expiryCallbacks.add(this, callback);
    }

    /**
     * Takes time in proportion to the groups that expire: the daemon keeps them in order of age. A failed callback does
     * not stop the other groups. If the daemon is unreachable, this returns 0 and runs again when it is reachable.
     */
    @Override
    @ManagedOperation
    public int expireMessageGroups(long timeout) {
        Iterator<GroupHeader> candidates;
        try {
            candidates = groups.getCurrentView()
                    .listOlderThan(expiryAge, Math.max(0, timeout))
                    .iterator();
            // Reads the first page.
            candidates.hasNext();
        } catch (UnreachableException _) {
            postponeExpiry(timeout);
            return 0;
        }
        List<RuntimeException> failures = new ArrayList<>();
        int expiredCount = 0;
        while (candidates.hasNext()) {
            GroupHeader listed = candidates.next();
            // The page may be stale by now, and Spring deletes a complete group without reading it again.
            GroupHeader header = groups.getCurrentView().watchHeader(listed.group());
            if (header.exists() && header.version() == listed.version()) {
                expiredCount++;
                region.expiryCallbacks.expire(this, createListedGroup(header), failure -> {
                    if (failures.size() <= MAX_SUPPRESSED_FAILURES && !failures.contains(failure)) {
                        failures.add(failure);
                    }
                });
            }
        }
        if (!failures.isEmpty()) {
            RuntimeException firstFailure = failures.removeFirst();
            failures.forEach(firstFailure::addSuppressed);
            throw firstFailure;
        }
        return expiredCount;
    }

    /** An aggregator with {@code expireTimeout} expires groups once, when it starts, and must start during an outage. */
    private void postponeExpiry(long timeout) {
        if (expiryPostponed.compareAndSet(false, true)) {
            retryQueue.enqueue("expire message groups", () -> {
                expiryPostponed.set(false);
                Thread.ofVirtual().name("penstock-expiry").start(() -> expireMessageGroups(timeout));
            });
        }
    }

    /** A delayer sets no timer if the add or its commit throws, although a lost reply can leave the message stored. */
    private GroupHeader addDelayedMessage(UUID group, Member member) {
        Groups view = groups.getCurrentView();
        Optional<Transaction> transaction = region.transactions.findCurrent();
        transaction.ifPresent(current -> current.addWriteCallback(outcome -> {
            if (outcome == Transaction.Outcome.CONNECTION_LOST) {
                region.unconfirmedCommitListeners.forEach(Runnable::run);
            }
        }));
        try {
            return view.addMember(group, member).header();
        } catch (DataAccessException e) {
            if (transaction.isEmpty() && RetryQueue.isConnectionFailure(e)) {
                retryQueue.enqueue(
                        "remove the delayed message " + member.id() + " after a failure",
                        () -> groups.removeMembers(group, List.of(member.id())));
            }
            throw e;
        }
    }

    private void applyChange(Object groupId, GroupChange change) {
        UUID group = GroupIds.toUuid(groupId);
        CorrelationScope scope = region.correlationScope.get();
        if (scope == null || !scope.tryDefer(group, change)) {
            change.applyTo(groups.getCurrentView(), group);
        }
    }

    private GroupHeader readHeader(Object groupId) {
        return groups.getCurrentView().readHeader(GroupIds.toUuid(groupId));
    }

    private MessageGroup createListedGroup(GroupHeader header) {
        return createGroup(SingletonSupplier.of(() -> readGroupId(header)), header);
    }

    private Object readGroupId(GroupHeader header) {
        Optional<Member> firstMember = header.size() == 0
                ? Optional.empty()
                : groups.getCurrentView().streamMembers(header.group(), 1).findFirst();
        return firstMember
                .map(Member::encodedGroupId)
                .map(field -> GroupIds.decode(field, header.group()))
                .orElse(header.group());
    }

    private MessageGroup createGroup(Supplier<Object> groupId, GroupHeader header) {
        long created = header.exists() ? header.created() : System.currentTimeMillis();
        MessageGroup group = lazy
                ? new LazyGroup(groupId, created, header.complete(), new GroupSource(groups, header, codec))
                : groupFactory.create(this, groupId.get(), created, header.complete());
        group.setLastModified(header.modified());
        group.setLastReleasedMessageSequenceNumber(header.lastSequence());
        group.setCondition(header.condition());
        return group;
    }

    private Message<?> decode(Optional<Member> member) {
        return member.map(present -> present.decode(codec)).orElse(null);
    }

    private static MessageMetadata createMetadata(UUID id, long timestamp) {
        MessageMetadata metadata = new MessageMetadata(id);
        metadata.setTimestamp(timestamp);
        return metadata;
    }
}
