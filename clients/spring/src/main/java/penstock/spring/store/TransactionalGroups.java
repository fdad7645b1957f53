package penstock.spring.store;

import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.Set;
import java.util.UUID;
import java.util.function.ToLongFunction;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import penstock.spring.transaction.Transaction;
import penstock.spring.transaction.TypedKey;
import penstock.spring.wire.Command;
import penstock.spring.wire.Pages;
import penstock.spring.wire.Reply;

/** The groups as one transaction sees them: its writes are buffered until the commit, and its reads already show them. */
final class TransactionalGroups implements Groups, Transaction.State {
    private final StoredGroups stored;
    private final Transaction transaction;
    private final Map<UUID, PendingGroupChanges> changesByGroup = new HashMap<>();

    TransactionalGroups(StoredGroups stored, Transaction transaction) {
        this.stored = stored;
        this.transaction = transaction;
    }

    @Override
    public GroupHeader readHeader(UUID group) {
        PendingGroupChanges changes = getChanges(group);
        // Once a watched group is written, the commit succeeds only if the daemon's copy is unchanged.
        return changes.applyTo(
                changes.watchedHeader != null && changes.isWritten()
                        ? changes.watchedHeader
                        : stored.readHeader(group));
    }

    @Override
    public GroupHeader watchHeader(UUID group) {
        PendingGroupChanges changes = getChanges(group);
        if (changes.watchedHeader != null || changes.isWritten()) {
            return readHeader(group);
        }
        stored.provisionalTimestamps.evictStaleEntries();
        changes.watchedHeader = stored.readHeader(group);
        return changes.watchedHeader;
    }

    @Override
    public Stream<Member> streamMembers(UUID group, int pageSize) {
        PendingGroupChanges changes = getChanges(group);
        Stream<Member> storedMembers = changes.replacesStored
                ? Stream.empty()
                : stored.streamMembers(group, Math.min(Pages.MAX_ITEMS, pageSize + changes.removed.size()))
                        .filter(member -> !changes.overridesMember(member.id()));
        return Stream.concat(storedMembers, List.copyOf(changes.added.values()).stream());
    }

    @Override
    public Optional<Member> readMember(UUID group, UUID id) {
        PendingGroupChanges changes = getChanges(group);
        return changes.overridesMember(id) ? Optional.ofNullable(changes.added.get(id)) : stored.readMember(group, id);
    }

    @Override
    public AddResult addMember(UUID group, Member member) {
        PendingGroupChanges changes = getChanges(group);
        StoredGroups.Membership membership = stored.readMembership(group, List.of(member.id()));
        boolean isNew = changes.overridesMember(member.id())
                ? !changes.added.containsKey(member.id())
                : membership.ids().isEmpty();
        if (isNew) {
            changes.added.put(member.id(), member);
            changes.updateModifiedTime();
        }
        // A duplicate is written too: the stored copy may be gone by the commit.
        bufferWrite(group, stored.commands.createAdd(group, member, recordWrite(group)), reply -> reply.get(1));
        return new AddResult(
                isNew, changes.applyTo(changes.watchedHeader == null ? membership.header() : changes.watchedHeader));
    }

    @Override
    public void addMembers(UUID group, List<Member> members) {
        members.forEach(member -> addMember(group, member));
    }

    @Override
    public void updateHeader(UUID group, HeaderUpdate update) {
        PendingGroupChanges changes = getChanges(group);
        changes.updateHeader(update);
        bufferWrite(group, stored.commands.createUpdate(group, update, recordWrite(group)), reply -> reply);
    }

    @Override
    public int removeMembers(UUID group, List<UUID> ids) {
        PendingGroupChanges changes = getChanges(group);
        List<UUID> storedCandidates =
                ids.stream().filter(id -> !changes.overridesMember(id)).toList();
        List<UUID> storedIds = storedCandidates.isEmpty()
                ? storedCandidates
                : stored.readMembership(group, storedCandidates).ids();
        int removedCount = storedIds.size();
        changes.removed.addAll(storedIds);
        for (UUID id : ids) {
            removedCount += changes.added.remove(id) == null ? 0 : 1;
        }
        if (removedCount > 0) {
            changes.updateModifiedTime();
            bufferWrite(group, stored.commands.createRemove(group, ids, recordWrite(group)), reply -> reply.get(1));
        }
        return removedCount;
    }

    @Override
    public void deleteIfUnused(UUID group) {
        if (readHeader(group).isUnused()) {
            deleteGroup(group);
        }
    }

    @Override
    public void deleteGroup(UUID group) {
        PendingGroupChanges changes = getChanges(group);
        changes.deleteGroup();
        bufferWrite(group, stored.commands.createDelete(group, recordWrite(group)), reply -> reply.get(1));
    }

    @Override
    public Optional<Member> takeClaimCheck(UUID group) {
        watchHeader(group);
        Optional<Member> first = streamMembers(group, 1).findFirst();
        first.ifPresent(_ -> deleteGroup(group));
        return first;
    }

    @Override
    public Optional<Member> findMember(UUID id) {
        return changesByGroup.values().stream()
                .map(changes -> changes.added.get(id))
                .filter(Objects::nonNull)
                .findFirst()
                .or(() -> stored.findMember(
                        id,
                        group -> !changesByGroup.containsKey(group)
                                || !getChanges(group).overridesMember(id)));
    }

    @Override
    public Totals readTotals() {
        Totals totals = stored.readTotals();
        long groupCount = totals.groups();
        long messageCount = totals.messages();
        for (UUID group : listWrittenGroups()) {
            GroupHeader before = stored.readHeader(group);
            GroupHeader after = getChanges(group).applyTo(before);
            groupCount += Boolean.compare(after.exists(), before.exists());
            messageCount += after.size() - before.size();
        }
        return new Totals(groupCount, messageCount);
    }

    /** The groups that this transaction has written come last. */
    @Override
    public Stream<GroupHeader> listOlderThan(StoredGroups.Age age, long millis) {
        Set<UUID> writtenGroups = listWrittenGroups();
        long now = System.currentTimeMillis();
        ToLongFunction<GroupHeader> getTime =
                age == StoredGroups.Age.CREATED ? GroupHeader::created : GroupHeader::modified;
        List<GroupHeader> writtenHeaders = writtenGroups.stream()
                .map(this::readHeader)
                // The daemon's clock may be ahead of this JVM's.
                .filter(header -> header.exists() && Math.max(0, now - getTime.applyAsLong(header)) >= millis)
                .sorted(Comparator.comparingLong(getTime))
                .toList();
        return Stream.concat(
                stored.listOlderThan(age, millis).filter(header -> !writtenGroups.contains(header.group())),
                writtenHeaders.stream());
    }

    @Override
    public Runnable createSnapshot() {
        Map<UUID, PendingGroupChanges> snapshot = new HashMap<>();
        changesByGroup.forEach((group, changes) -> snapshot.put(group, changes.copy()));
        return () -> {
            changesByGroup.clear();
            snapshot.forEach((group, changes) -> changesByGroup.put(group, changes.copy()));
        };
    }

    private Set<UUID> listWrittenGroups() {
        return changesByGroup.keySet().stream()
                .filter(group -> changesByGroup.get(group).isWritten())
                .collect(Collectors.toSet());
    }

    /** Returns the version on which the write is conditional, if any. */
    private OptionalLong recordWrite(UUID group) {
        OptionalLong version = getChanges(group).recordWrite();
        version.ifPresent(expected -> stored.requireVersion(transaction, group, expected));
        return version;
    }

    private void bufferWrite(UUID group, Command command, UnaryOperator<Reply> headerOfReply) {
        transaction.write(TypedKey.ofMessageStore(stored.commands.key()), command, reply -> {
            PendingGroupChanges changes = getChanges(group);
            if (changes.watchedHeader != null) {
                GroupHeader provisional = changes.applyTo(changes.watchedHeader);
                stored.provisionalTimestamps.retainTimestamps(
                        GroupHeader.parse(headerOfReply.apply(reply)), provisional.created(), provisional.modified());
            }
        });
    }

    private PendingGroupChanges getChanges(UUID group) {
        return changesByGroup.computeIfAbsent(group, _ -> new PendingGroupChanges());
    }
}
