package penstock.spring.delivery;

import static org.springframework.integration.IntegrationMessageHeaderAccessor.ACKNOWLEDGMENT_CALLBACK;

import java.util.function.Supplier;
import org.springframework.integration.support.MessageBuilder;
import org.springframework.integration.util.CheckedCallable;
import org.springframework.messaging.Message;
import penstock.spring.codec.ExactHeaders;

/**
 * Passes the acknowledgment of the next message that this thread receives to a consumer further up the stack. Spring's
 * store interfaces have no acknowledge method, and a channel interceptor can drop a header.
 */
public final class ReceiveScope {
    private static final ThreadLocal<ReceiveScope> CURRENT = new ThreadLocal<>();

    /** Whether the handler runs inside the scope, as in a poller. Otherwise the caller settles through the header. */
    private final boolean includesHandler;

    private DeliveryAcknowledgment acknowledgment;

    private ReceiveScope(boolean includesHandler) {
        this.includesHandler = includesHandler;
        CURRENT.set(this);
    }

    /** Runs one receive and its handler, and settles the message by the result. */
    public static <T> T receiveAndHandle(CheckedCallable<T, Throwable> pollingTask) throws Throwable {
        ReceiveScope scope = new ReceiveScope(true);
        Throwable failure = null;
        try {
            return pollingTask.call();
        } catch (Throwable e) {
            failure = e;
            throw e;
        } finally {
            CURRENT.remove();
            if (scope.acknowledgment != null) {
                scope.acknowledgment.endHandling(failure);
            }
        }
    }

    /**
     * Returns a message that has its {@code acknowledgmentCallback} header, unless a transaction settles it. A message
     * that an interceptor filters out is deleted, and one for which an interceptor throws is retried.
     */
    public static Message<?> receiveUnsettled(Supplier<Message<?>> receiver) {
        if (CURRENT.get() != null) {
            return receiver.get();
        }
        ReceiveScope scope = new ReceiveScope(false);
        try {
            return scope.restoreHeader(receiver.get());
        } catch (RuntimeException e) {
            if (scope.acknowledgment != null) {
                scope.acknowledgment.settleAfterHandler(e);
            }
            throw e;
        } finally {
            CURRENT.remove();
        }
    }

    /**
     * Hands a newly decoded message to the open scope. Without a scope or a transaction nothing can acknowledge it
     * later, so it is deleted now.
     */
    public static Message<?> deliver(Message<?> message, DeliveryAcknowledgment acknowledgment) {
        ReceiveScope scope = CURRENT.get();
        if (scope == null) {
            acknowledgment.settleAfterHandler(null);
            return message;
        }
        // A receive inside the handler does not belong to the scope.
        CURRENT.remove();
        scope.acknowledgment = acknowledgment;
        if (scope.includesHandler) {
            acknowledgment.beginHandling();
        } else {
            putHeader(message, acknowledgment);
        }
        return message;
    }

    /** Sets the {@code acknowledgmentCallback} header of a newly decoded message, unless a transaction settles it. */
    public static void putHeader(Message<?> message, DeliveryAcknowledgment acknowledgment) {
        if (!acknowledgment.isTransactional()) {
            ExactHeaders.putHeader(message, ACKNOWLEDGMENT_CALLBACK, acknowledgment);
        }
    }

    private Message<?> restoreHeader(Message<?> message) {
        if (acknowledgment == null || acknowledgment.isTransactional()) {
            return message;
        }
        if (message == null) {
            acknowledgment.settleAfterHandler(null);
            return null;
        }
        if (DeliveryAcknowledgment.fromHeader(message) == acknowledgment) {
            return message;
        }
        return MessageBuilder.fromMessage(message)
                .setHeader(ACKNOWLEDGMENT_CALLBACK, acknowledgment)
                .build();
    }
}
