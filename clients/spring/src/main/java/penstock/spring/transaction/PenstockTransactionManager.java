package penstock.spring.transaction;

import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.SmartTransactionObject;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Transactions over Penstock alone. It supports every propagation but {@code NESTED}. */
@SuppressWarnings("serial") // Serializable only by inheritance.
public final class PenstockTransactionManager extends AbstractPlatformTransactionManager {
    private final Transactions transactions;

    public PenstockTransactionManager(Transactions transactions) {
        this.transactions = transactions;
    }

    @Override
    protected Object doGetTransaction() {
        return new TransactionHolder(transactions.getManagedTransaction());
    }

    @Override
    protected boolean isExistingTransaction(Object holder) {
        Transaction transaction = ((TransactionHolder) holder).transaction;
        return transaction != null && !transaction.isCompleted();
    }

    @Override
    protected void doBegin(Object object, TransactionDefinition definition) {
        TransactionHolder holder = (TransactionHolder) object;
        holder.previousResource = TransactionSynchronizationManager.unbindResourceIfPossible(transactions);
        holder.transaction = transactions.begin();
        TransactionSynchronizationManager.bindResource(transactions, holder.transaction);
    }

    @Override
    protected Object doSuspend(Object holder) {
        return TransactionSynchronizationManager.unbindResource(transactions);
    }

    @Override
    protected void doResume(Object holder, Object suspended) {
        TransactionSynchronizationManager.bindResource(transactions, suspended);
    }

    @Override
    protected void doCommit(DefaultTransactionStatus status) {
        unwrapTransaction(status).commit();
    }

    @Override
    protected void doRollback(DefaultTransactionStatus status) {
        unwrapTransaction(status).rollBack();
    }

    @Override
    protected void doSetRollbackOnly(DefaultTransactionStatus status) {
        unwrapTransaction(status).setRollbackOnly();
    }

    @Override
    protected void doCleanupAfterCompletion(Object holder) {
        doSuspend(holder);
        Object previousResource = ((TransactionHolder) holder).previousResource;
        if (previousResource != null) {
            doResume(holder, previousResource);
        }
    }

    private static Transaction unwrapTransaction(DefaultTransactionStatus status) {
        return ((TransactionHolder) status.getTransaction()).transaction;
    }

    private static final class TransactionHolder implements SmartTransactionObject {
        Transaction transaction;

        /** The completed transaction whose afterCommit began this one. Its cleanup has not run yet. */
        Object previousResource;

        TransactionHolder(Transaction transaction) {
            this.transaction = transaction;
        }

        @Override
        public boolean isRollbackOnly() {
            return transaction.isRollbackOnly();
        }
    }
}
