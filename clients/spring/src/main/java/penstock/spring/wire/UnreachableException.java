package penstock.spring.wire;

import org.springframework.dao.DataAccessResourceFailureException;

/**
 * The connection to the daemon could not be opened, or was lost. A retry may succeed, and the outage is already logged.
 * Rejected credentials and certificates throw the superclass instead.
 */
public final class UnreachableException extends DataAccessResourceFailureException {
    private static final long serialVersionUID = 1L;

    UnreachableException(String message, Throwable cause) {
        super(message, cause);
    }
}
