package penstock.spring.boot;

import java.time.Duration;
import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code penstock.*} properties.
 *
 * @param uri Address of the daemon: redis://host:port, or rediss://host:port for TLS.
 * @param password Password of the daemon. Overrides the password in the URI.
 * @param timeout Maximum wait for a reply. Overrides the timeout in the URI, which defaults to 60 seconds.
 * @param codec Format of stored messages. Ignored if the application declares a MessageCodec bean.
 * @param trustedTypes Classes that messages may hold, such as com.example.*. Defaults to the application's packages.
 * @param transientHeaders Names of headers that are not stored, such as kafka_*.
 * @param ssl TLS settings.
 */
@ConfigurationProperties("penstock")
public record PenstockProperties(
        @DefaultValue("redis://localhost:6379") String uri,
        String password,
        Duration timeout,
        @DefaultValue("json") Codec codec,
        List<String> trustedTypes,
        @DefaultValue List<String> transientHeaders,
        @DefaultValue Ssl ssl) {

    public enum Codec {
        /** JsonCodec. */
        JSON,
        /** JavaSerializationCodec. */
        JAVA
    }

    /**
     * The {@code penstock.ssl.*} properties.
     *
     * @param bundle Name of the SSL bundle with the trusted authorities and the client certificate. Enables TLS.
     */
    public record Ssl(String bundle) {}

    /** Omits the properties, since two of them can hold the password. */
    @Override
    public String toString() {
        return "PenstockProperties";
    }
}
