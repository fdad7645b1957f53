package penstock.spring.store;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import penstock.spring.lock.LockLease;
import penstock.spring.transaction.Transactions;
import penstock.spring.wire.ConnectionManager;

/** The state that all message stores of one client with the same region name share. */
public final class Region {
    final ConnectionManager connections;
    final Transactions transactions;
    final StoredGroups groups;

    /** Each claim check is alone in a group that is named after its id. */
    final StoredGroups claimChecks;

    final RecentHeaders recentHeaders = new RecentHeaders();
    final ExpiryCallbacks expiryCallbacks = new ExpiryCallbacks();
    final List<Runnable> unconfirmedCommitListeners = new CopyOnWriteArrayList<>();
    final ThreadLocal<CorrelationScope> correlationScope = new ThreadLocal<>();
    final ThreadLocal<DelayedRelease> delayedRelease = new ThreadLocal<>();

    private final String messageLocksKey;

    public Region(ConnectionManager connections, Transactions transactions, String name) {
        this.connections = connections;
        this.transactions = transactions;
        this.groups = new StoredGroups(connections, transactions, "spring:groups:" + name);
        this.claimChecks = new StoredGroups(connections, transactions, "spring:messages:" + name);
        this.messageLocksKey = "spring:message-locks:" + name;
    }

    /** Returns an unacquired lock that gives its holder the exclusive right to deliver one member of a group. */
    LockLease createMessageLock(UUID group, UUID messageId, Duration lease) {
        UUID lockName = UUID.nameUUIDFromBytes((group + ":" + messageId).getBytes(StandardCharsets.US_ASCII));
        return new LockLease(connections, transactions.getRetryQueue(), messageLocksKey, lockName, lease);
    }

    boolean isInTransaction() {
        return transactions.findCurrent().isPresent();
    }
}
