package penstock.spring.transaction;

import java.util.Optional;
import org.springframework.core.Ordered;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import penstock.spring.wire.ConnectionManager;

/** Finds the calling thread's transaction, and joins one that another transaction manager began. */
public final class Transactions {
    private final ConnectionManager connections;
    private final RetryQueue retryQueue;

    /** The resource key of a joined transaction. {@link PenstockTransactionManager} uses this object as its key. */
    private final Object joinedKey = new Object();

    public Transactions(ConnectionManager connections) {
        this.connections = connections;
        this.retryQueue = new RetryQueue(connections);
    }

    public RetryQueue getRetryQueue() {
        return retryQueue;
    }

    /** Returns the transaction that buffers this thread's writes. Without one, they go to the daemon at once. */
    public Optional<Transaction> findCurrent() {
        Transaction transaction = getManagedTransaction();
        if (transaction == null) {
            transaction = (Transaction) TransactionSynchronizationManager.getResource(joinedKey);
        }
        if (transaction == null
                && TransactionSynchronizationManager.isActualTransactionActive()
                && TransactionSynchronizationManager.isSynchronizationActive()) {
            transaction = begin();
            JoinedSynchronization synchronization = new JoinedSynchronization(transaction);
            TransactionSynchronizationManager.registerSynchronization(synchronization);
            synchronization.resume();
        }
        if (transaction == null || transaction.isCompleted()) {
            return Optional.empty();
        }
        SavepointTracker.register(transaction);
        return Optional.of(transaction);
    }

    Transaction begin() {
        return new Transaction(connections, retryQueue);
    }

    Transaction getManagedTransaction() {
        return (Transaction) TransactionSynchronizationManager.getResource(this);
    }

    /** Commits after the other resource, so that a crash between the two repeats a message rather than loses it. */
    private final class JoinedSynchronization implements TransactionSynchronization {
        private final Transaction transaction;

        JoinedSynchronization(Transaction transaction) {
            this.transaction = transaction;
        }

        /** Other synchronizations, such as the delayer's, expect their messages to be stored in afterCommit. */
        @Override
        public int getOrder() {
            return Ordered.HIGHEST_PRECEDENCE;
        }

        @Override
        public void suspend() {
            TransactionSynchronizationManager.unbindResource(joinedKey);
        }

        @Override
        public void resume() {
            TransactionSynchronizationManager.bindResource(joinedKey, transaction);
        }

        @Override
        public void beforeCommit(boolean readOnly) {
            transaction.prepare();
        }

        @Override
        public void afterCommit() {
            transaction.commitPrepared();
        }

        @Override
        public void afterCompletion(int status) {
            suspend();
            if (status != STATUS_COMMITTED) {
                transaction.rollBack();
            } else if (!transaction.isCompleted()) {
                // It was registered from another synchronization's afterCommit, too late to receive that call.
                transaction.commitPrepared();
            }
        }
    }
}
