package penstock.spring.store;

import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.Stream;

/** The groups of one store key, as the calling thread sees them: on the daemon, or through its transaction. */
interface Groups {
    GroupHeader readHeader(UUID group);

    /** Reads a header. A transaction that then writes the group fails if another writer has changed it since. */
    GroupHeader watchHeader(UUID group);

    /** The members in order of arrival, read {@code pageSize} at a time. */
    Stream<Member> streamMembers(UUID group, int pageSize);

    Optional<Member> readMember(UUID group, UUID id);

    /** Adds a member, unless the group has its id. */
    AddResult addMember(UUID group, Member member);

    void addMembers(UUID group, List<Member> members);

    void updateHeader(UUID group, HeaderUpdate update);

    /** Returns how many of the ids the group had. */
    int removeMembers(UUID group, List<UUID> ids);

    void deleteGroup(UUID group);

    /** Deletes a group that has no members and from which nothing was released. */
    void deleteIfUnused(UUID group);

    /** Deletes a group, and returns its first member. */
    Optional<Member> takeClaimCheck(UUID group);

    /** Searches all groups for a message. */
    Optional<Member> findMember(UUID id);

    Totals readTotals();

    /** The groups that are at least {@code millis} old now, oldest first. */
    Stream<GroupHeader> listOlderThan(StoredGroups.Age age, long millis);

    record Totals(long groups, long messages) {}

    record AddResult(boolean isNew, GroupHeader header) {}
}
