package penstock.spring.store;

import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.stream.Gatherers;
import java.util.stream.Stream;
import penstock.spring.transaction.Transaction;
import penstock.spring.transaction.Transactions;
import penstock.spring.wire.Command;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Pages;
import penstock.spring.wire.RefusedException;
import penstock.spring.wire.Reply;

/** The groups as the daemon stores them. Each write is one command, and durable when it returns. */
final class StoredGroups implements Groups {
    private static final OptionalLong UNCONDITIONAL = OptionalLong.empty();
    private static final int MAX_PAGE_BYTES = 1 << 20;

    final GroupCommands commands;
    final ProvisionalTimestamps provisionalTimestamps = new ProvisionalTimestamps(this::readStoredHeader);

    private final ConnectionManager connections;
    private final Transactions transactions;
    private final String key;

    StoredGroups(ConnectionManager connections, Transactions transactions, String key) {
        this.connections = connections;
        this.transactions = transactions;
        this.key = key;
        this.commands = new GroupCommands(key);
    }

    /** Returns these groups, or their transactional view if the calling thread is in a transaction. */
    Groups getCurrentView() {
        transactions.getRetryQueue().flush();
        return transactions
                .findCurrent()
                .<Groups>map(transaction -> transaction.getState(
                        key, TransactionalGroups.class, () -> new TransactionalGroups(this, transaction)))
                .orElse(this);
    }

    @Override
    public GroupHeader readHeader(UUID group) {
        return provisionalTimestamps.readHeader(group);
    }

    @Override
    public GroupHeader watchHeader(UUID group) {
        return readHeader(group);
    }

    @Override
    public Stream<Member> streamMembers(UUID group, int pageSize) {
        return Pages.stream(0L, cursor -> {
            Reply page = connections.execute(
                    createGetCommand(group).with("AFTER", cursor, "COUNT", pageSize, "MAXSIZE", MAX_PAGE_BYTES));
            return new Pages.Page<>(Member.parseList(page.get(2)), parseCursor(page.get(1)));
        });
    }

    @Override
    public Optional<Member> readMember(UUID group, UUID id) {
        return parseFirstMember(connections.execute(createGetCommand(group).withIds(List.of(id))));
    }

    /** A group's header, and the requested ids that are its members, from one read. */
    record Membership(GroupHeader header, List<UUID> ids) {}

    Membership readMembership(UUID group, List<UUID> ids) {
        Reply reply = connections.execute(createGetCommand(group).withIds(ids));
        return new Membership(
                GroupHeader.parse(reply.get(0)),
                Member.parseList(reply.get(2)).stream().map(Member::id).toList());
    }

    @Override
    public AddResult addMember(UUID group, Member member) {
        return addMember(group, member, UNCONDITIONAL);
    }

    /** Adds {@code member} if its group is still as {@code header} describes it. */
    Optional<AddResult> tryAddMember(GroupHeader header, Member member) {
        try {
            return Optional.of(addMember(header.group(), member, OptionalLong.of(header.version())));
        } catch (RefusedException e) {
            if (e.getErrorCode().equals("CONFLICT")) {
                return Optional.empty();
            }
            throw e;
        }
    }

    private AddResult addMember(UUID group, Member member, OptionalLong version) {
        Reply reply = connections.execute(commands.createAdd(group, member, version));
        GroupHeader header = GroupHeader.parse(reply.get(1));
        return new AddResult(reply.get(0).asString().equals("added"), provisionalTimestamps.applyTo(header));
    }

    @Override
    public void addMembers(UUID group, List<Member> members) {
        connections.executePipeline(members.stream()
                .map(member -> commands.createAdd(group, member, UNCONDITIONAL))
                .toList());
    }

    @Override
    public void updateHeader(UUID group, HeaderUpdate update) {
        connections.execute(commands.createUpdate(group, update, UNCONDITIONAL));
    }

    @Override
    public int removeMembers(UUID group, List<UUID> ids) {
        return (int) connections
                .execute(commands.createRemove(group, ids, UNCONDITIONAL))
                .get(0)
                .asLong();
    }

    @Override
    public void deleteIfUnused(UUID group) {
        GroupHeader header = readStoredHeader(group);
        if (header.isUnused()) {
            // In a MULTI, a conflict is a null reply rather than an error.
            connections.executeAtomically(List.of(commands.createDelete(group, OptionalLong.of(header.version()))));
        }
    }

    @Override
    public void deleteGroup(UUID group) {
        connections.execute(commands.createDelete(group, UNCONDITIONAL));
    }

    @Override
    public Optional<Member> takeClaimCheck(UUID group) {
        return parseFirstMember(
                connections.execute(commands.createDelete(group, UNCONDITIONAL).with("RETURN")));
    }

    @Override
    public Optional<Member> findMember(UUID id) {
        return findMember(id, _ -> true);
    }

    /** Searches one page of groups per round trip. */
    Optional<Member> findMember(UUID id, Predicate<UUID> groupFilter) {
        return listOlderThan(Age.CREATED, 0)
                .filter(header -> header.size() > 0 && groupFilter.test(header.group()))
                .map(header -> createGetCommand(header.group()).withIds(List.of(id)))
                .gather(Gatherers.windowFixed(Pages.MAX_ITEMS))
                .flatMap(reads -> connections.executeAtomically(reads).asList().stream())
                .flatMap(reply -> parseFirstMember(reply).stream())
                .findFirst();
    }

    /** Makes a transaction that joined another manager's fail before that commits, if the group has changed. */
    void requireVersion(Transaction transaction, UUID group, long version) {
        transaction.addPrecondition(createGetCommand(group).with("COUNT", 0), reply -> {
            if (GroupHeader.parse(reply.get(0)).version() != version) {
                throw Transaction.createConflictException();
            }
        });
    }

    @Override
    public Totals readTotals() {
        Reply reply = connections.execute(new Command("MG.LIST", key, "COUNT", 0));
        return new Totals(reply.get(0).asLong(), reply.get(1).asLong());
    }

    enum Age {
        CREATED,
        MODIFIED
    }

    /** Groups that reach the age during the iteration are left out, so that it ends. */
    @Override
    public Stream<GroupHeader> listOlderThan(Age age, long millis) {
        long startNanos = System.nanoTime();
        return Pages.stream(0L, cursor -> {
            long elapsedMillis = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos);
            long minAgeMillis = Math.max(millis, millis + elapsedMillis);
            Reply page = connections.execute(new Command(
                    "MG.LIST", key, "BY", age, "OLDER", minAgeMillis, "AFTER", cursor, "COUNT", Pages.MAX_ITEMS));
            return new Pages.Page<>(
                    page.get(3).asList().stream().map(GroupHeader::parse).toList(), parseCursor(page.get(2)));
        });
    }

    private GroupHeader readStoredHeader(UUID group) {
        return GroupHeader.parse(
                connections.execute(createGetCommand(group).with("COUNT", 0)).get(0));
    }

    private Command createGetCommand(UUID group) {
        return new Command("MG.GET", key, group);
    }

    private static Long parseCursor(Reply reply) {
        return reply.isNull() ? null : reply.asLong();
    }

    private static Optional<Member> parseFirstMember(Reply reply) {
        return Member.parseList(reply.get(2)).stream().findFirst();
    }
}
