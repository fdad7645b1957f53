package penstock.spring.delivery;

import java.util.concurrent.atomic.AtomicReference;
import org.springframework.integration.IntegrationMessageHeaderAccessor;
import org.springframework.integration.acks.AcknowledgmentCallback;
import org.springframework.messaging.Message;
import penstock.spring.wire.UnreachableException;

/** Settles one delivered message, at most once. An unsettled message is redelivered when its lease expires. */
public abstract class DeliveryAcknowledgment implements AcknowledgmentCallback {
    /** Bounds the search of a cause chain, which can be cyclic. */
    private static final int MAX_CAUSE_DEPTH = 64;

    public enum Settlement {
        DELETE,
        /** Counts as a failed delivery. The message is redelivered after the back-off. */
        RETRY,
        /** Does not count as a delivery. The message is the next to be delivered. */
        RELEASE,
        /** Moves the message to the dead-letter channel, or deletes it if there is none. */
        REJECT
    }

    private final AtomicReference<Settlement> settlement = new AtomicReference<>();
    private volatile boolean autoAck = true;
    private volatile boolean transactional;
    private volatile boolean connectionLost;
    private volatile HandlingScope handlingScope;

    protected DeliveryAcknowledgment() {}

    /** Returns the acknowledgment in the {@code acknowledgmentCallback} header, or null. */
    public static DeliveryAcknowledgment fromHeader(Message<?> message) {
        Object header = message.getHeaders().get(IntegrationMessageHeaderAccessor.ACKNOWLEDGMENT_CALLBACK);
        return header instanceof DeliveryAcknowledgment acknowledgment ? acknowledgment : null;
    }

    /** Renews the lease until the message is settled. */
    public abstract void startRenewing();

    protected abstract void stopRenewing();

    /** Must not throw. A write that meets an outage is retried in the background. */
    protected abstract void writeSettlement(Settlement settlement);

    @Override
    public final void acknowledge(AcknowledgmentCallback.Status status) {
        settle(
                switch (status) {
                    case ACCEPT -> Settlement.DELETE;
                    case REQUEUE -> Settlement.RETRY;
                    case REJECT -> Settlement.REJECT;
                });
    }

    public final void settle(Settlement newSettlement) {
        if (settlement.compareAndSet(null, newSettlement)) {
            stopRenewing();
            writeSettlement(newSettlement);
        }
    }

    @Override
    public final boolean isAcknowledged() {
        return settlement.get() != null;
    }

    @Override
    public final void noAutoAck() {
        autoAck = false;
    }

    @Override
    public final boolean isAutoAck() {
        return autoAck;
    }

    /** Returns true if the receiver's transaction settles the message. */
    public final boolean isTransactional() {
        return transactional;
    }

    public final boolean isBeingHandled() {
        return handlingScope != null;
    }

    /** Call on the handler's thread before the handler, and {@link #endHandling} after it. */
    public final void beginHandling() {
        if (!transactional) {
            startRenewing();
            handlingScope = HandlingScope.open();
        }
    }

    /** @param failure null if the handler returned normally */
    public final void endHandling(Throwable failure) {
        if (handlingScope != null) {
            // A handler that deletes its message and then throws is not retried.
            handlingScope.close(failure == null || settlement.get() == Settlement.DELETE);
            handlingScope = null;
        }
        settleAfterHandler(failure);
    }

    /** @param failure null if the handler completed normally */
    public final void settleAfterHandler(Throwable failure) {
        connectionLost = isCausedByOutage(failure);
        if (transactional) {
            return;
        }
        if (failure != null) {
            settle(chooseFailureSettlement(false));
        } else if (autoAck) {
            settle(Settlement.DELETE);
        } else {
            stopRenewing();
        }
    }

    protected final void markTransactional() {
        transactional = true;
    }

    /** A lost connection is no failure of the message, so it neither delays nor reorders it. */
    protected final Settlement chooseFailureSettlement(boolean commitLostConnection) {
        return (connectionLost || commitLostConnection) && tryExemptFromBackOff()
                ? Settlement.RELEASE
                : Settlement.RETRY;
    }

    /** Returns false if the message was exempted the last time too, so that it cannot be retried in a busy loop. */
    protected abstract boolean tryExemptFromBackOff();

    private static boolean isCausedByOutage(Throwable failure) {
        Throwable cause = failure;
        for (int depth = 0; cause != null && depth < MAX_CAUSE_DEPTH; depth++) {
            if (cause instanceof UnreachableException) {
                return true;
            }
            cause = cause.getCause();
        }
        return false;
    }
}
