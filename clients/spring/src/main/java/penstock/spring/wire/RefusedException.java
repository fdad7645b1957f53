package penstock.spring.wire;

import org.springframework.dao.NonTransientDataAccessException;

/** The daemon returned an error reply. */
public final class RefusedException extends NonTransientDataAccessException {
    private static final long serialVersionUID = 1L;

    private final String code;

    RefusedException(String error) {
        super("Penstock refused a command: " + error);
        this.code = error.split(" ", 2)[0];
    }

    /** Returns the error code, such as {@code NOGROUP}. */
    public String getErrorCode() {
        return code;
    }
}
