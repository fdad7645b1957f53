package penstock.spring.transaction;

import java.util.IdentityHashMap;
import java.util.Map;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Discards the writes made in a savepoint that rolls back, or in another manager's inner transaction that does. */
final class SavepointTracker implements TransactionSynchronization {
    private final Transaction transaction;
    private final Transaction.Savepoint initialSavepoint;
    private final Map<Object, Transaction.Savepoint> savepoints = new IdentityHashMap<>();

    private SavepointTracker(Transaction transaction) {
        this.transaction = transaction;
        this.initialSavepoint = transaction.createSavepoint();
    }

    /** Registers a tracker with the innermost Spring transaction, unless it has one for {@code transaction}. */
    static void register(Transaction transaction) {
        if (!TransactionSynchronizationManager.isSynchronizationActive()) {
            return;
        }
        for (var synchronization : TransactionSynchronizationManager.getSynchronizations()) {
            if (synchronization instanceof SavepointTracker tracker && tracker.transaction == transaction) {
                return;
            }
        }
        TransactionSynchronizationManager.registerSynchronization(new SavepointTracker(transaction));
    }

    @Override
    public void savepoint(Object savepoint) {
        savepoints.put(savepoint, transaction.createSavepoint());
    }

    @Override
    public void savepointRollback(Object savepoint) {
        // An unknown savepoint is older than this tracker.
        transaction.rollBackTo(savepoints.getOrDefault(savepoint, initialSavepoint));
    }

    @Override
    public void afterCompletion(int status) {
        if (status != STATUS_COMMITTED) {
            transaction.rollBackTo(initialSavepoint);
        }
    }
}
