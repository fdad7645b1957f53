package penstock.spring.lock;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ConcurrentModificationException;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.Lock;
import org.springframework.dao.CannotAcquireLockException;
import org.springframework.integration.support.locks.DistributedLock;
import org.springframework.integration.support.locks.RenewableLockRegistry;
import org.springframework.integration.util.UUIDConverter;
import org.springframework.util.Assert;
import org.springframework.util.ConcurrentLruCache;
import penstock.spring.transaction.Transaction;
import penstock.spring.transaction.Transactions;
import penstock.spring.wire.ConnectionManager;
import penstock.spring.wire.Lease;
import penstock.spring.wire.Uninterruptible;

/**
 * Reentrant locks that JVMs share, on {@code MG.LOCK}.
 *
 * <p>A lock is renewed while it is held, so it expires only if its JVM dies or stalls. A lock that is unlocked in a
 * transaction is kept until the transaction completes, so that the next holder sees its writes.
 */
public final class PenstockLockRegistry implements RenewableLockRegistry<Lock> {
    private static final Logger LOG = System.getLogger(PenstockLockRegistry.class.getName());
    private static final int LOCK_CACHE_CAPACITY = 4096;

    private final ConnectionManager connections;
    private final Transactions transactions;
    private final String key;
    private final Duration defaultLease;
    private final ThreadLocal<Map<UUID, HeldLock>> heldLocks = ThreadLocal.withInitial(HashMap::new);

    /** Lock objects are stateless, so an evicted one still works and equals its replacement. */
    private final ConcurrentLruCache<UUID, SharedLock> lockCache =
            new ConcurrentLruCache<>(LOCK_CACHE_CAPACITY, name -> new SharedLock(this, name));

    public PenstockLockRegistry(
            ConnectionManager connections, Transactions transactions, String region, Duration lease) {
        this.connections = connections;
        this.transactions = transactions;
        this.key = "spring:locks:" + region;
        this.defaultLease = Lease.validateDuration(lease);
    }

    /** Returns equal locks for equal keys. A lock that is acquired with a {@code ttl} is not renewed automatically. */
    @Override
    public DistributedLock obtain(Object lockKey) {
        return lockCache.get(toLockName(lockKey));
    }

    @Override
    public void renewLock(Object lockKey) {
        LockLease lease = requireHeldLock(toLockName(lockKey)).lease;
        Assert.state(lease.renew(), () -> "Cannot renew " + lease + ": it has expired");
    }

    /** The lock then expires after {@code ttl}, and is no longer renewed automatically. */
    @Override
    public void renewLock(Object lockKey, Duration ttl) {
        LockLease lease = requireHeldLock(toLockName(lockKey)).lease;
        Assert.state(lease.renewOnce(validateTtl(ttl)), () -> "Cannot renew " + lease + ": it has expired");
    }

    private static UUID toLockName(Object lockKey) {
        return UUIDConverter.getUUID(Objects.requireNonNull(lockKey, "lockKey"));
    }

    private static Duration validateTtl(Duration ttl) {
        Assert.isTrue(ttl.toMillis() > 0, () -> "The ttl of a lock must be at least 1 ms, but got " + ttl);
        return ttl;
    }

    /** @param ttl null for the default lease, renewed automatically */
    private void lockInterruptibly(UUID name, Duration ttl) throws InterruptedException {
        // Transactions keep their locks until they complete, so they can deadlock. The timeout aborts one of them.
        boolean mayDeadlock =
                !heldLocks.get().isEmpty() && transactions.findCurrent().isPresent();
        if (tryLock(name, mayDeadlock ? defaultLease.toNanos() : Long.MAX_VALUE, ttl)) {
            return;
        }
        throw new CannotAcquireLockException(
                heldLocks.get().containsKey(name)
                        ? "Cannot re-enter the lock " + name + " in " + key + ": it expired while this thread held it"
                        : "A transaction that holds other locks waited " + defaultLease + " for " + name + " in "
                                + key);
    }

    /** @param ttl null for the default lease, renewed automatically */
    private boolean tryLock(UUID name, long timeoutNanos, Duration ttl) throws InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException();
        }
        HeldLock heldLock = heldLocks.get().get(name);
        if (heldLock != null) {
            return heldLock.tryReenter();
        }
        LockLease lease = new LockLease(
                connections, transactions.getRetryQueue(), key, name, Objects.requireNonNullElse(ttl, defaultLease));
        if (!lease.tryAcquire(timeoutNanos)) {
            return false;
        }
        if (ttl != null) {
            lease.stopRenewing();
        }
        heldLocks.get().put(name, new HeldLock(lease));
        return true;
    }

    private HeldLock requireHeldLock(UUID name) {
        HeldLock heldLock = heldLocks.get().get(name);
        if (heldLock == null || heldLock.holdCount == 0) {
            throw new IllegalMonitorStateException("This thread does not own the lock " + name + " in " + key);
        }
        return heldLock;
    }

    private void unlock(UUID name) {
        HeldLock heldLock = requireHeldLock(name);
        heldLock.holdCount--;
        Optional<Transaction> transaction = transactions.findCurrent();
        if (transaction.isPresent()) {
            transaction.get().addCompletionCallback(() -> {
                // Group versions guarded the transaction even if the lock did not.
                if (!releaseIfUnused(name, heldLock)) {
                    LOG.log(Level.WARNING, describeExpiry(heldLock));
                }
            });
        } else if (!releaseIfUnused(name, heldLock)) {
            throw new ConcurrentModificationException(describeExpiry(heldLock));
        }
    }

    /** Returns false if the lock was released and had expired before. */
    private boolean releaseIfUnused(UUID name, HeldLock heldLock) {
        return heldLock.holdCount > 0 || !heldLocks.get().remove(name, heldLock) || heldLock.lease.release();
    }

    private static String describeExpiry(HeldLock heldLock) {
        return "Another thread may have acquired " + heldLock.lease + ", which expired while it was held";
    }

    private static final class HeldLock {
        final LockLease lease;

        /** At 0, only a transaction keeps the lock. */
        int holdCount = 1;

        HeldLock(LockLease lease) {
            this.lease = lease;
        }

        boolean tryReenter() {
            boolean isHeld = lease.renew();
            if (isHeld) {
                holdCount++;
            }
            return isHeld;
        }
    }

    private record SharedLock(PenstockLockRegistry registry, UUID name) implements DistributedLock {
        @Override
        public void lock() {
            lockUninterruptibly(null);
        }

        @Override
        public void lock(Duration ttl) {
            lockUninterruptibly(validateTtl(ttl));
        }

        private void lockUninterruptibly(Duration ttl) {
            Uninterruptible.call(() -> {
                registry.lockInterruptibly(name, ttl);
                return null;
            });
        }

        @Override
        public void lockInterruptibly() throws InterruptedException {
            registry.lockInterruptibly(name, null);
        }

        @Override
        public boolean tryLock() {
            return Uninterruptible.call(() -> tryLock(0, TimeUnit.NANOSECONDS));
        }

        @Override
        public boolean tryLock(long time, TimeUnit unit) throws InterruptedException {
            return registry.tryLock(name, unit.toNanos(time), null);
        }

        @Override
        public boolean tryLock(Duration waitTime, Duration ttl) throws InterruptedException {
            return registry.tryLock(name, TimeUnit.NANOSECONDS.convert(waitTime), validateTtl(ttl));
        }

        @Override
        public void unlock() {
            registry.unlock(name);
        }

        @Override
        public Condition newCondition() {
            throw new UnsupportedOperationException("A distributed lock has no conditions");
        }

        @Override
        public String toString() {
            return "PenstockLock[" + name + " in " + registry.key + "]";
        }
    }
}
