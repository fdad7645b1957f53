package penstock.spring.boot;

import io.lettuce.core.RedisURI;
import io.lettuce.core.SslOptions;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import org.springframework.boot.ssl.SslBundle;
import org.springframework.boot.ssl.SslBundles;
import org.springframework.util.Assert;
import org.springframework.util.StringUtils;

/** Converts the properties to Lettuce's connection settings. */
final class ConnectionSettings {
    private ConnectionSettings() {}

    static RedisURI createUri(PenstockProperties properties) {
        RedisURI uri = parseUri(properties.uri());
        if (StringUtils.hasLength(properties.password())) {
            uri.setAuthentication(properties.password());
        }
        if (properties.timeout() != null) {
            Assert.isTrue(
                    properties.timeout().isPositive(),
                    () -> "penstock.timeout must be positive, but got " + properties.timeout());
            uri.setTimeout(properties.timeout());
        }
        if (StringUtils.hasText(properties.ssl().bundle())) {
            uri.setSsl(true);
        }
        return uri;
    }

    static SslOptions createSslOptions(String bundleName, SslBundles bundles) {
        AtomicReference<SslBundle> currentBundle = new AtomicReference<>(bundles.getBundle(bundleName));
        bundles.addBundleUpdateHandler(bundleName, currentBundle::set);
        // Lettuce runs the customizer for each new connection, which therefore uses a reloaded bundle.
        return SslOptions.builder()
                .sslContext(context -> {
                    SslBundle bundle = currentBundle.get();
                    context.keyManager(bundle.getManagers().getKeyManagerFactory());
                    context.trustManager(bundle.getManagers().getTrustManagerFactory());
                    context.protocols(bundle.getOptions().getEnabledProtocols());
                    String[] ciphers = bundle.getOptions().getCiphers();
                    context.ciphers(ciphers == null ? null : List.of(ciphers));
                })
                .build();
    }

    private static RedisURI parseUri(String text) {
        try {
            return RedisURI.create(text.strip());
        } catch (IllegalArgumentException | IllegalStateException _) {
            // The cause is omitted because its message has the URI, and so the password.
            throw new IllegalArgumentException(
                    "penstock.uri must have the form redis://host:port or rediss://host:port."
                            + " Percent-encode a password in it, or use penstock.password");
        }
    }
}
