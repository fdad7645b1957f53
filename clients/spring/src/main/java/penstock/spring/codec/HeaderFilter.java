package penstock.spring.codec;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.integration.IntegrationMessageHeaderAccessor;
import org.springframework.integration.acks.AcknowledgmentCallback;
import org.springframework.messaging.MessageChannel;
import org.springframework.messaging.MessageHeaders;
import org.springframework.util.PatternMatchUtils;
import org.springframework.util.StringUtils;

/** Decides which headers are omitted. Any other header that cannot be stored fails the send. */
final class HeaderFilter {
    /** The JDK's logger, which prints without a logging provider on the class path. */
    private static final Logger LOG = System.getLogger(HeaderFilter.class.getName());

    /** Bounds the memory of {@code loggedNames}. Further names are logged at every omission. */
    private static final int MAX_LOGGED_NAMES = 1000;

    private static final int MAX_LOG_LENGTH = 1000;

    private final String[] transientPatterns;
    private final Set<String> loggedNames = ConcurrentHashMap.newKeySet();

    HeaderFilter(String... transientPatterns) {
        this.transientPatterns = transientPatterns;
    }

    HeaderFilter withTransientHeaders(String... patterns) {
        return new HeaderFilter(StringUtils.concatenateStringArrays(transientPatterns, patterns));
    }

    /** Returns true if the header is valid only in this JVM, or is declared transient. The first kind logs a warning. */
    boolean shouldOmit(String name, Object value) {
        if (PatternMatchUtils.simpleMatch(transientPatterns, name)) {
            return true;
        }
        switch (name) {
            case MessageHeaders.REPLY_CHANNEL, MessageHeaders.ERROR_CHANNEL -> {
                if (value instanceof MessageChannel) {
                    logOmission(name, "a channel is stored only by name, see headerChannelsToString()");
                    return true;
                }
            }
            case IntegrationMessageHeaderAccessor.CLOSEABLE_RESOURCE -> {
                if (value instanceof AutoCloseable) {
                    logOmission(name, "an open resource is valid only in this JVM");
                    return true;
                }
            }
            default -> {}
        }
        // A callback belongs to one delivery, and the next delivery has its own.
        return value instanceof AcknowledgmentCallback;
    }

    /**
     * Handles a header that cannot be stored.
     *
     * @param isInErrorMessage omits the header with a warning, since a rejection would lose the error and its message
     * @throws UnstorableValueException unless {@code isInErrorMessage}
     */
    void omitOrReject(String name, UnstorableValueException failure, boolean isInErrorMessage) {
        if (!isInErrorMessage) {
            throw failure.prependPath("[" + name + "]");
        }
        logOmission(name, "in an error message, " + failure.getMessage());
    }

    private void logOmission(String name, String reason) {
        if (!loggedNames.contains(name) && (loggedNames.size() >= MAX_LOGGED_NAMES || loggedNames.add(name))) {
            LOG.log(
                    Level.WARNING,
                    UnstorableValueException.sanitizeText(
                            "Omitting the header " + name + ": " + reason, MAX_LOG_LENGTH));
        }
    }
}
