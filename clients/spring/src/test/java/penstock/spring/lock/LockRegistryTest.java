package penstock.spring.lock;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import java.time.Duration;
import java.util.ConcurrentModificationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.Lock;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.dao.CannotAcquireLockException;
import org.springframework.integration.support.locks.DistributedLock;
import penstock.spring.harness.PenstockTestBase;

class LockRegistryTest extends PenstockTestBase {
    private final PenstockLockRegistry registry = penstock.lockRegistry(name, SHORT_LEASE);
    private final Lock lock = registry.obtain("a");

    private boolean isFree() {
        return runInOtherThread(() -> {
                    boolean acquired = lock.tryLock();
                    if (acquired) {
                        lock.unlock();
                    }
                    return acquired;
                })
                .join();
    }

    @Test
    void aLockIsReentrantAndOnlyItsHolderUnlocksIt() {
        lock.lock();
        registry.obtain("a").lock();
        lock.unlock();
        assertThat(isFree()).isFalse();
        lock.unlock();
        assertThat(isFree()).isTrue();
        assertThatThrownBy(lock::unlock).isInstanceOf(IllegalMonitorStateException.class);
    }

    @Test
    void aHeldLockOutlastsItsLease() throws InterruptedException {
        lock.lock();
        Lock otherLock = penstock.lockRegistry(name).obtain("a");
        assertThat(otherLock.tryLock(3 * SHORT_LEASE.toMillis(), TimeUnit.MILLISECONDS))
                .isFalse();
        lock.unlock();
        assertThat(otherLock.tryLock()).isTrue();
    }

    @Test
    void waitersAreMutuallyExclusive() {
        AtomicInteger counter = new AtomicInteger();
        Stream.generate(() -> runInOtherThread(() -> {
                    for (int i = 0; i < 25; i++) {
                        lock.lock();
                        int seen = counter.get();
                        penstock.messageStore(name).getMessageCount();
                        counter.set(seen + 1);
                        lock.unlock();
                    }
                    return null;
                }))
                .limit(4)
                .toList()
                .forEach(CompletableFuture::join);
        assertThat(counter).hasValue(100);
    }

    @Test
    void aLockThatWasLostIsReportedEvenIfARenewalReacquiredIt() {
        lock.lock();
        executeCommand("DEL", "spring:locks:" + name);
        await().until(() -> executeCommand("EXISTS", "spring:locks:" + name).asLong() == 1);
        assertThatThrownBy(lock::unlock).isInstanceOf(ConcurrentModificationException.class);
        assertThat(isFree()).isTrue();
    }

    @Test
    void aTransactionKeepsItsLocksToItsEnd() {
        runAndRollBack(() -> {
            for (int i = 0; i < 2; i++) {
                lock.lock();
                lock.unlock();
            }
            assertThat(isFree()).isFalse();
        });
        assertThat(isFree()).isTrue();
    }

    @Test
    void aTransactionThatMayBeDeadlockedTimesOut() {
        penstock.lockRegistry(name).obtain("b").lock();
        assertThatThrownBy(() -> transaction.executeWithoutResult(_ -> {
                    lock.lock();
                    lock.unlock();
                    registry.obtain("b").lock();
                }))
                .isInstanceOf(CannotAcquireLockException.class);
        assertThat(isFree()).isTrue();
    }

    @Test
    void aLostLockCannotBeReentered() {
        lock.lock();
        executeCommand("DEL", "spring:locks:" + name);
        assertThat(lock.tryLock()).isFalse();
        assertThatThrownBy(lock::lock)
                .isInstanceOf(CannotAcquireLockException.class)
                .hasMessageContaining("expired");
        assertThatThrownBy(lock::unlock).isInstanceOf(ConcurrentModificationException.class);
        assertThat(isFree()).isTrue();
    }

    @Test
    void equalKeysGiveEqualLocks() {
        assertThat(registry.obtain("a")).isSameAs(lock).isNotEqualTo(registry.obtain("b"));
        IntStream.range(0, 10_000).forEach(registry::obtain);
        assertThat(registry.obtain("a")).isEqualTo(lock).hasSameHashCodeAs(lock);
        assertThat(penstock.lockRegistry(name + "2").obtain("a")).isNotEqualTo(lock);
    }

    @Test
    void aLockWithATtlExpiresUnlessItIsRenewed() throws InterruptedException {
        DistributedLock distributedLock = registry.obtain("a");
        assertThatThrownBy(() -> distributedLock.lock(Duration.ZERO)).hasMessageContaining("ttl");
        assertThatThrownBy(() -> registry.renewLock("a")).isInstanceOf(IllegalMonitorStateException.class);
        assertThat(distributedLock.tryLock(Duration.ZERO, Duration.ofHours(1))).isTrue();
        registry.renewLock("a");
        assertThat(isFree()).isFalse();
        registry.renewLock("a", Duration.ofMillis(10));
        await().until(this::isFree);
        assertThatThrownBy(() -> registry.renewLock("a")).hasMessageContaining("expired");
        assertThatThrownBy(distributedLock::unlock).isInstanceOf(ConcurrentModificationException.class);

        distributedLock.lock(Duration.ofMillis(10));
        await().until(this::isFree);
    }
}
