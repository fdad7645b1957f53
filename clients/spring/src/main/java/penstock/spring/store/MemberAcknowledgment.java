package penstock.spring.store;

import java.time.Duration;
import penstock.spring.delivery.DeliveryAcknowledgment;
import penstock.spring.lock.LockLease;
import penstock.spring.wire.Command;

/** Settles a message that was polled from a message group. It stays in the group, locked, until then. */
final class MemberAcknowledgment extends DeliveryAcknowledgment {
    /** Message groups do not count deliveries, so the back-off is constant. */
    private static final Duration RETRY_DELAY = Duration.ofSeconds(1);

    private final LockLease lock;
    private final Command removeCommand;

    /** @param removeCommand null if the receiver's transaction removes the message and releases {@code lock} */
    MemberAcknowledgment(LockLease lock, Command removeCommand) {
        this.lock = lock;
        this.removeCommand = removeCommand;
        if (removeCommand == null) {
            markTransactional();
        }
    }

    @Override
    public void startRenewing() {
        // The lock has been renewed since it was acquired.
    }

    @Override
    protected void stopRenewing() {
        lock.stopRenewing();
    }

    @Override
    protected void writeSettlement(Settlement settlement) {
        switch (settlement) {
            case DELETE, REJECT -> lock.releaseAfter(removeCommand);
            case RETRY -> lock.releaseAfter(RETRY_DELAY);
            case RELEASE -> lock.release();
        }
    }

    @Override
    protected boolean tryExemptFromBackOff() {
        return false;
    }
}
