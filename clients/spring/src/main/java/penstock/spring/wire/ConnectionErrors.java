package penstock.spring.wire;

import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisURI;
import java.net.ConnectException;
import java.net.UnknownHostException;
import java.security.cert.CertificateException;
import java.util.Objects;
import java.util.stream.Stream;
import javax.net.ssl.SSLException;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.dao.DataAccessException;
import org.springframework.dao.DataAccessResourceFailureException;

/** Translates Lettuce's connection failures into Spring exceptions whose message names the root cause. */
final class ConnectionErrors {
    private ConnectionErrors() {}

    static DataAccessResourceFailureException translateConnectFailure(RedisURI uri, Throwable failure) {
        String prefix = "Cannot connect to Penstock at " + uri + ": ";
        Throwable rootCause = NestedExceptionUtils.getMostSpecificCause(failure);
        String detail = describeRootCause(failure);
        if (rootCause instanceof RedisCommandExecutionException) {
            return detail.contains("AUTH") || detail.startsWith("WRONGPASS")
                    ? new DataAccessResourceFailureException(prefix + "authentication failed: " + detail, failure)
                    : new UnreachableException(prefix + detail, failure);
        }
        if (hasCause(failure, CertificateException.class)) {
            return new DataAccessResourceFailureException(
                    prefix + "the server certificate is not trusted: " + detail, failure);
        }
        if (hasCause(failure, SSLException.class) && detail.contains("fatal alert")) {
            return new DataAccessResourceFailureException(
                    prefix + "the server rejected the TLS handshake (check the client certificate): " + detail,
                    failure);
        }
        if (hasCause(failure, UnknownHostException.class)) {
            return new UnreachableException(prefix + "unknown host: " + detail, failure);
        }
        if (hasCause(failure, ConnectException.class) || uri.getSocket() != null) {
            return new UnreachableException(prefix + detail, failure);
        }
        // A TLS mismatch has no error reply: the server closes the connection, as it does when it stops.
        String hint = uri.isSsl()
                ? "check that the port uses TLS, and whether it requires a client certificate"
                : "if the port uses TLS, the scheme must be rediss://";
        return new UnreachableException(prefix + detail + " (" + hint + ")", failure);
    }

    static UnreachableException translateDisconnect(RedisURI uri, Throwable failure) {
        return new UnreachableException(
                "Lost the connection to Penstock at " + uri + ": " + describeRootCause(failure), failure);
    }

    /** Returns true if {@code failure} is a rejected password or certificate, which a retry does not resolve. */
    static boolean isRejection(DataAccessException failure) {
        return failure instanceof DataAccessResourceFailureException && !(failure instanceof UnreachableException);
    }

    private static String describeRootCause(Throwable failure) {
        Throwable rootCause = NestedExceptionUtils.getMostSpecificCause(failure);
        return Objects.requireNonNullElse(
                rootCause.getMessage(), rootCause.getClass().getSimpleName());
    }

    private static boolean hasCause(Throwable failure, Class<? extends Throwable> type) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause).anyMatch(type::isInstance);
    }
}
