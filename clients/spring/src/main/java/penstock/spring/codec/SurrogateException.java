package penstock.spring.codec;

import org.springframework.messaging.Message;
import org.springframework.messaging.MessagingException;

/**
 * Replaces a stored exception whose class is not trusted or cannot be restored. It has the original's message, stack trace,
 * cause, suppressed exceptions and failed message.
 */
public final class SurrogateException extends MessagingException {
    private static final long serialVersionUID = 1L;

    private final String originalClassName;

    SurrogateException(String originalClassName, String description, Message<?> failedMessage, Throwable cause) {
        super(failedMessage, description, cause);
        this.originalClassName = originalClassName;
    }

    static SurrogateException copyOf(Throwable original) {
        SurrogateException surrogate = new SurrogateException(
                getClassName(original), original.getMessage(), findFailedMessage(original), original.getCause());
        surrogate.setStackTrace(original.getStackTrace());
        for (Throwable suppressed : original.getSuppressed()) {
            surrogate.addSuppressed(suppressed);
        }
        return surrogate;
    }

    /** Returns the class name of {@code throwable}, or of the exception that it replaces. */
    static String getClassName(Throwable throwable) {
        return throwable instanceof SurrogateException surrogate
                ? surrogate.originalClassName
                : throwable.getClass().getName();
    }

    static Message<?> findFailedMessage(Throwable throwable) {
        return throwable instanceof MessagingException failure ? failure.getFailedMessage() : null;
    }

    /** Returns the class name of the exception that was sent. */
    public String getOriginalClassName() {
        return originalClassName;
    }

    @Override
    public String toString() {
        return "SurrogateException for " + originalClassName + (getMessage() == null ? "" : ": " + getMessage());
    }
}
